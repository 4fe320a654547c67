"""The status and the words with which each kind of error is answered."""

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from lineage_sentinel.model.errors import (
    ForbiddenError,
    NotFoundError,
    UnavailableError,
    UsageError,
)

_STATUSES = {
    ForbiddenError: 403,
    NotFoundError: 404,
    UsageError: 400,
    ClientDisconnect: 400,
    UnavailableError: 503,
}
REFUSED: tuple[type[Exception], ...] = (*_STATUSES, HTTPException)
# For those who have not shown who they are. The cause itself names the store's host and user.
STORE_IS_DOWN = "the store cannot be used; the server's log says why"


def as_http(error: Exception) -> HTTPException:
    """For an error of a kind in `REFUSED`."""
    if isinstance(error, HTTPException):
        return error
    status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
    return HTTPException(status, str(error), {"Retry-After": "1"} if status == 503 else None)


def as_json(refusal: HTTPException) -> Response:
    return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)
