"""`compatlab shrink`: makes a script as small as it can be while it shows the same bug."""
