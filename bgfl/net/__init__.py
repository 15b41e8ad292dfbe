"""The settings and limits with which BGFL uses urllib3, requests and aiohttp."""
