"""Prints the API's OpenAPI schema, without an operator or a cluster."""

import json

from gputracker.api.app import app_with_routes

if __name__ == "__main__":
    print(json.dumps(app_with_routes().openapi()))
