"""Sends JSON to the agent in this container: python -m support_agent.send entries '{"user": "alice"}'"""

import sys
from http.client import HTTPConnection

route, request = sys.argv[1:]
connection = HTTPConnection("127.0.0.1", 8080)
connection.request("POST", f"/{route}", request.encode())
response = connection.getresponse()
print(response.read().decode())
sys.exit(response.status != 200)
