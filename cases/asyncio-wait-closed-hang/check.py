"""Leaving `async with server` must not wait for a client that stays connected.

There is no watchdog here: where it hangs, the lab's time limit ends it.
"""

import asyncio


async def serve_one_client():
    connected = asyncio.get_running_loop().create_future()
    server = await asyncio.start_unix_server(lambda _, end: connected.set_result(end), "socket")
    async with server:
        _, client_end = await asyncio.open_unix_connection("socket")
        server_end = await connected
        print("closing the server", flush=True)
    for end in (client_end, server_end):
        end.close()


asyncio.run(serve_one_client())
