"""What the official Python client sees at a URL and from a command line, in each revision. For mcp.test.js."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def visit(server, mode):
    async with Client(server, mode=mode) as client:
        reports = asyncio.Queue()
        holding = asyncio.create_task(client.call_tool("Hold", progress_callback=lambda *news: reports.put(news[2])))
        seen = {
            "revision": client.protocol_version,
            "tools": len((await client.list_tools()).tools),
            "echoed": (await client.call_tool("Echo", {"text": "hi"})).structured_content,
            "refusal": (await client.call_tool("Refuse")).content[0].text,
            "progress": await asyncio.wait_for(reports.get(), 60),
        }
        holding.cancel()
        await asyncio.wait([holding])
        return seen


url, program, *arguments = sys.argv[1:]
servers = [url, StdioServerParameters(command=program, args=arguments, env=dict(os.environ))]
print(json.dumps([asyncio.run(visit(server, mode)) for server in servers for mode in ("legacy", "auto")]))
