"""A network service with no networks: Nova asks for ports even when there are none."""

import json

REPLIES = {
    "/v2.0/extensions": {"extensions": []},
    "/v2.0/networks": {"networks": []},
    "/v2.0/ports": {"ports": []},
}


def application(environ, start_response):
    reply = REPLIES.get(environ["PATH_INFO"])
    status = "200 OK" if reply else "404 Not Found"
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(reply or {}).encode()]
