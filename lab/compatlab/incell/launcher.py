"""Runs a script as `__main__`, and leaves a mark if it came to its end.

Started as `python -c <this> MARK SCRIPT ARGS...`. Without the mark, exit 0 means that the script
left through `os._exit` or native code. Every cell pays for this file, so it imports nothing that
takes time, and names what it needs up front, since the script may replace anything.
"""


def _launch() -> None:
    import atexit
    import faulthandler
    import os
    import sys
    from os import getpid, symlink, unlink, write

    namespace = globals()
    del namespace["_launch"]
    mark, pid = sys.argv[1], getpid()
    sys.argv = sys.argv[2:]
    path = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(path)
    namespace.update(__file__=path, __doc__=None, __cached__=None)
    faulthandler.enable()
    faulthandler.register(24, chain=True)  # SIGXCPU, sent at the time limit; qemu swallows SIGABRT

    def leave_mark() -> bool:
        if getpid() != pid:
            return False
        try:
            symlink("nowhere", mark)  # needs no free descriptor, and no block of the disk
        except OSError:  # the script is now another user, or the disk is full
            try:
                write(2, f"\0{mark}\0".encode())
            except OSError:
                return False
            return False
        return True

    def mark_before(name: str) -> None:
        replace_process = getattr(os, name)

        def call(*arguments: object, **keywords: object) -> None:
            marked = leave_mark()
            try:
                replace_process(*arguments, **keywords)
            finally:  # it returns only if it failed
                if marked:
                    unlink(mark)

        setattr(os, name, call)

    # A script that becomes another program has ended, and that program's status counts.
    mark_before("execv")
    mark_before("execve")

    with open(path, "rb") as file:
        source = file.read()
    try:
        exec(compile(source, path, "exec", dont_inherit=True), namespace)
    except SystemExit as ending:
        if ending.code is None or (isinstance(ending.code, int) and ending.code % 256 == 0):
            atexit.register(leave_mark)
        raise
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error, error.__traceback__)
        raise SystemExit(1) from None
    # This runs after the script's threads have ended, and before its own exit handlers. A script
    # that failed leaves no mark, so a handler that calls os._exit(0) cannot make it pass.
    atexit.register(leave_mark)


_launch()
