"""Serves fakesnow on a loopback port. It runs in fakesnow's own environment.

Each login's session parameters and each statement are appended to a file, for the tests to read.
What fakesnow lacks is listed here, and so is not tried: grants, locks and commit times.
"""

import gzip
import json
import re
import sys
from pathlib import Path
from string import Template

import pyarrow as pa
import uvicorn
from fakesnow import arrow
from fakesnow.server import login_request, query_request, routes
from fakesnow.transforms import transforms
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

PORT, RECORD = int(sys.argv[1]), Path(sys.argv[2])
LACKING = {
    r"^(grant|alter session set lock_timeout) .*": "select 1",
    r"system\$last_change_commit_time": "length",
}

# It looks for any table's columns in the session's own database.
described = transforms.SQL_DESCRIBE_TABLE.template
transforms.SQL_DESCRIBE_TABLE = Template(described.replace("FROM _fs_", 'FROM "${catalog}"._fs_'))


def with_null_times(column, encode=arrow.timestamp_to_sf_struct):
    """It sends a null time as a struct of nulls, which version 5 of the driver refuses."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    times = encode(column.fill_null(pa.scalar(0, column.type)))
    return pa.StructArray.from_arrays(
        times.flatten(), fields=list(times.type), mask=column.is_null()
    )


arrow.timestamp_to_sf_struct = with_null_times


async def noted(request):
    body = await request.body()
    is_zipped = request.headers.get("Content-Encoding") == "gzip"
    sent = json.loads(gzip.decompress(body) if is_zipped else body)
    with RECORD.open("a") as record:
        print(json.dumps(sent), file=record)
    return sent


async def login(request):
    """Version 5 of the driver insists on a master token, which fakesnow does not give."""
    await noted(request)
    answer = json.loads((await login_request(request)).body)
    answer["data"] |= {"masterToken": answer["data"]["token"], "sessionId": 1}
    answer["data"] |= {"validityInSeconds": 3600, "masterValidityInSeconds": 14400}
    return JSONResponse(answer)


async def query(request):
    sent = await noted(request)
    for lacking, instead in LACKING.items():
        sent["sqlText"] = re.sub(lacking, instead, sent["sqlText"])

    async def receive():
        return {"type": "http.request", "body": json.dumps(sent).encode()}

    headers = [header for header in request.scope["headers"] if header[0] != b"content-encoding"]
    return await query_request(Request(request.scope | {"headers": headers}, receive))


ours = [
    Route("/session/v1/login-request", login, methods=["POST"]),
    Route("/queries/v1/query-request", query, methods=["POST"]),
]
uvicorn.run(Starlette(routes=ours + routes), host="127.0.0.1", port=PORT, log_level="error")
