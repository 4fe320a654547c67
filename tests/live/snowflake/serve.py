"""Serves fakesnow on a loopback port. It runs in fakesnow's own environment.

Each login's session parameters and each statement are appended to a file, for the tests to read.
"""

import gzip
import json
import sys
from pathlib import Path

import uvicorn
from fakesnow.server import login_request, query_request, routes
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

PORT, RECORD = int(sys.argv[1]), Path(sys.argv[2])


async def note(request):
    body = await request.body()
    body = gzip.decompress(body) if request.headers.get("Content-Encoding") == "gzip" else body
    with RECORD.open("a") as record:
        print(json.dumps(json.loads(body)), file=record)


async def login(request):
    """Version 5 of the driver insists on a master token, which fakesnow does not give."""
    await note(request)
    answer = json.loads((await login_request(request)).body)
    answer["data"] |= {"masterToken": answer["data"]["token"], "sessionId": 1}
    answer["data"] |= {"validityInSeconds": 3600, "masterValidityInSeconds": 14400}
    return JSONResponse(answer)


async def query(request):
    await note(request)
    return await query_request(request)


ours = [
    Route("/session/v1/login-request", login, methods=["POST"]),
    Route("/queries/v1/query-request", query, methods=["POST"]),
]
uvicorn.run(Starlette(routes=ours + routes), host="127.0.0.1", port=PORT, log_level="error")
