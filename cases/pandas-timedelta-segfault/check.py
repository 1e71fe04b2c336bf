"""A duration can be made from keywords, and means what they say."""

from datetime import timedelta

import pandas

assert pandas.Timedelta(hours=2, minutes=15) == timedelta(minutes=135)
