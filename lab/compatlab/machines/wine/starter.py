"""Runs under Wine, where it starts the program that `launcher.py` asks for and reports its status.

From Linux alone, neither its variables could be set exactly, nor its 32-bit status be read, nor
its errors be told from Wine's own messages. Every cell pays for this, so it imports little.
"""

import sys

if sys.platform == "win32":
    import _winapi
    import nt

    def inheritable(stream: int) -> int:
        own = _winapi.GetCurrentProcess()
        handle = _winapi.GetStdHandle(stream)
        return _winapi.DuplicateHandle(own, handle, own, 0, True, _winapi.DUPLICATE_SAME_ACCESS)

    with open(sys.argv[1], "rb") as file:
        request = eval(file.read())  # a dict that the launcher wrote; json is slow to import

    class Streams:
        dwFlags = _winapi.STARTF_USESTDHANDLES
        wShowWindow = 0
        lpAttributeList = None
        hStdInput = inheritable(_winapi.STD_INPUT_HANDLE)
        hStdOutput = inheritable(_winapi.STD_OUTPUT_HANDLE)
        hStdError = hStdOutput if request["one_stream"] else inheritable(_winapi.STD_ERROR_HANDLE)

    own = {name.upper(): value for name, value in nt.environ.items()}
    for name in ("LANG", "USER", "PWD", "OLDPWD", "SHLVL", "_"):  # Wine's, from Linux
        own.pop(name, None)
    variables = {**own, **request["variables"]}
    variables["PATH"] += ";" + own["PATH"]
    process = _winapi.CreateProcess(
        None, request["command"], None, None, True, 0, variables, request["folder"], Streams
    )[0]
    nt.write(2, b"\0compatlab started\0")
    _winapi.WaitForSingleObject(process, _winapi.INFINITE)
    nt.write(2, b"\0compatlab %d\0" % _winapi.GetExitCodeProcess(process))
    nt._exit(0)
