"""Well-known Python projects, and the names under which they are imported.

Anyone can register a name on PyPI. A name guessed from a report is installed without a question
only if it is listed here.
"""

import sys

from packaging.utils import canonicalize_name

# Imported under another name. Where several projects provide a module, the first is the guess.
_PROVIDERS = {
    "_pytest": "pytest",
    "absl": "absl-py",
    "attr": "attrs",
    "Bio": "biopython",
    "bs4": "beautifulsoup4",
    "bson": "pymongo",
    "cairo": "pycairo",
    "codespell_lib": "codespell",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python-headless opencv-python opencv-contrib-python",
    "dateutil": "python-dateutil",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "git": "gitpython",
    "google.protobuf": "protobuf",
    "grpc": "grpcio",
    "ibis": "ibis-framework",
    "imblearn": "imbalanced-learn",
    "jose": "python-jose",
    "jwt": "pyjwt",
    "markdown_it": "markdown-it-py",
    "mpl_toolkits": "matplotlib",
    "multipart": "python-multipart",
    "MySQLdb": "mysqlclient",
    "nacl": "pynacl",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "pkg_resources": "setuptools",
    "pptx": "python-pptx",
    "psycopg2": "psycopg2-binary psycopg2",
    "pylab": "matplotlib",
    "pywt": "pywavelets",
    "rest_framework": "djangorestframework",
    "rpds": "rpds-py",
    "ruamel.yaml": "ruamel-yaml",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "umap": "umap-learn",
    "websocket": "websocket-client",
    "xdist": "pytest-xdist",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
    "zope.interface": "zope-interface",
}
_OTHERS = """
    accelerate aiofiles aiohttp aiosqlite alembic altair annotated-types anyio arrow astroid astropy
    async-timeout asyncpg attrs awkward babel bcrypt beartype black blinker blosc2 bokeh boto3
    botocore bottleneck brotli build cachetools cattrs celery certifi cffi cftime chardet
    charset-normalizer click cloudpickle colorama contourpy coverage cryptography cvxpy cycler
    cython dask datasets dill distributed django docutils duckdb einops exceptiongroup fastapi
    fastparquet filelock flake8 flask flax fonttools freezegun fsspec gcsfs geopandas gevent
    greenlet gunicorn h11 h5netcdf h5py hatchling html5lib httpcore httpx huggingface-hub hypothesis
    idna imageio importlib-metadata importlib-resources iniconfig ipykernel ipython isort
    itsdangerous jax jaxlib jedi jinja2 joblib jsonschema keras kiwisolver lark libcst lightgbm
    llvmlite loguru lxml mako markdown markupsafe marshmallow matplotlib mistune ml-dtypes mock
    more-itertools mpmath msgpack msgspec multidict mypy narwhals nbconvert nbformat netcdf4
    networkx nltk nox numba numcodecs numexpr numpy onnx onnxruntime openai openpyxl orjson
    packaging pandas paramiko patsy peewee pendulum pint pip platformdirs plotly pluggy polars
    prompt-toolkit psutil psycopg pyarrow pybind11 pycodestyle pycparser pydantic pydantic-core
    pydantic-settings pyflakes pygments pylint pymysql pyparsing pypdf pyproj pyright pytest
    pytest-asyncio pytest-cov pytest-mock pytz rasterio redis referencing regex reportlab requests
    rich ruff s3fs safetensors scipy seaborn sentencepiece shapely shellingham simplejson six
    sniffio sortedcontainers soupsieve spacy sphinx sqlalchemy sqlglot sqlmodel sqlparse starlette
    statsmodels structlog sympy tables tabulate tenacity tensorflow threadpoolctl tifffile tiktoken
    tinygrad tokenizers toml tomli tomlkit toolz torch torchaudio torchvision tornado tox tqdm
    traitlets transformers trio twisted typeguard typer typing-extensions tzdata tzlocal ujson
    urllib3 uv uvicorn uvloop virtualenv websockets werkzeug wheel wrapt xarray xgboost xlrd
    xlsxwriter xmltodict yarl zarr zipp zstandard
"""
PROJECTS = frozenset(" ".join([_OTHERS, *_PROVIDERS.values()]).split())

# What people and conda call a project. Module names that are also common words stay out.
_NICKNAMES = {
    "bs4": "beautifulsoup4",
    "dask-core": "dask",
    "dateutil": "python-dateutil",
    "lxml-etree": "lxml",
    "matplotlib-base": "matplotlib",
    "mpl": "matplotlib",
    "msgpack-python": "msgpack",
    "numpy-base": "numpy",
    "pil": "pillow",
    "pytables": "tables",
    "python-duckdb": "duckdb",
    "python-tzdata": "tzdata",
    "pytorch": "torch",
    "seaborn-base": "seaborn",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}

# In the standard library of some Python that a cell may run, if not of this one.
_OTHER_STANDARD = """
    __main__ aifc annotationlib asynchat asyncore audioop binhex cgi cgitb chunk compression crypt
    distutils formatter imghdr imp lib2to3 mailcap msilib nis nntplib ossaudiodev parser pipes
    profiling smtpd sndhdr spwd sunau symbol telnetlib test uu xdrlib
"""
STANDARD_MODULES = sys.stdlib_module_names | frozenset(_OTHER_STANDARD.split())

_NAMESPACES = {"azure": 3, "backports": 2, "google": 3, "jaraco": 2, "sphinxcontrib": 2, "zope": 2}
"""Packages that many projects share, and how many parts of a module's name tell the project."""


def providers(module: str) -> list[str]:
    """The projects that may provide a module, likeliest first. The last resort is its own name."""
    parts = module.split(".")
    listed = _PROVIDERS.get(".".join(parts[:2])) or _PROVIDERS.get(parts[0])
    own = "-".join(parts[: _NAMESPACES.get(parts[0], 1)])
    return listed.split() if listed else [canonicalize_name(own.strip("_"))]


def module_of(project: str) -> str:
    """Return the top module that a project provides. The last resort is its own name."""
    listed = [module for module, names in _PROVIDERS.items() if project in names.split()]
    own = project.removeprefix("python-").replace("-", "_")
    return own if not listed or project in _OTHERS.split() else listed[0]


def project_called(word: str) -> str:
    """The PyPI name for a name in prose or in a listing, such as `sklearn` or `PyTorch`."""
    name = canonicalize_name(word)
    return _NICKNAMES.get(name, name)
