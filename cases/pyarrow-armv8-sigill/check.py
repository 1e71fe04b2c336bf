"""pyarrow can be imported, and holds a value."""

import pyarrow as pa

assert pa.scalar(7).as_py() == 7
