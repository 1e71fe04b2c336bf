"""Runs a script as `__main__`, and leaves a mark if it came to its end.

Started as `python -c <this> MARK SCRIPT ARGS...`. Without the mark, exit 0 means that the script
left through `os._exit` or native code. Every cell pays for this file, so it imports nothing that
takes time, and names what it needs up front, since the script may replace anything.
"""


def _launch() -> None:
    import faulthandler
    import os
    import sys
    from os import getpid, mkdir

    namespace = globals()
    del namespace["_launch"]
    mark, pid = sys.argv[1], getpid()
    sys.argv = sys.argv[2:]
    path = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(path)
    namespace.update(__file__=path, __doc__=None, __cached__=None)
    faulthandler.enable()
    faulthandler.register(24, chain=True)  # SIGXCPU, sent at the time limit; qemu swallows SIGABRT

    def leave_mark() -> None:
        try:
            if getpid() == pid:
                mkdir(mark)
        except OSError:
            pass

    def mark_before(name: str) -> None:
        replace_process = getattr(os, name)

        def call(*arguments: object, **keywords: object) -> None:
            leave_mark()
            replace_process(*arguments, **keywords)

        setattr(os, name, call)

    # A script that becomes another program has ended, and that program's status counts.
    mark_before("execv")
    mark_before("execve")

    with open(path, "rb") as file:
        source = file.read()
    try:
        exec(compile(source, path, "exec", dont_inherit=True), namespace)
    except SystemExit:
        raise
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error, error.__traceback__)
        raise SystemExit(1) from None
    finally:
        leave_mark()


_launch()
