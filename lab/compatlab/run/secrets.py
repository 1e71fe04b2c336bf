"""Moved to `compatlab.runner`."""

from compatlab.runner.secrets import with_secrets as with_secrets
