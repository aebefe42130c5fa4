import pytest

from harness.issuer import Issuer

# Quotas, so that nothing refills while a test counts.
PLANS = {"free": {"quota": 2, "window": "1h"}, "pro": {"quota": 5, "window": "1h"},
         "large": {"rate": "100000/s"}}
ROUTES = [{"path": "/**", "auth": "required"}, "/optional", {"path": "/open", "auth": "ignored"},
          {"path": "/premium", "plans": ["large"]}, {"path": "/reports", "scopes": ["reports"]}]


@pytest.fixture
def start_issuer(until_the_end):
    return lambda *keys, **options: until_the_end(Issuer(*keys, **options))


@pytest.fixture
def issuer(start_issuer):
    return start_issuer()


@pytest.fixture
def start_api(start_gateway, redis_server, service):
    """Starts a node of one fleet, with these entries of `jwt`."""
    def start(*entries, **settings):
        return start_gateway(**{
            "redis": redis_server.url, "plans": PLANS, "jwt": list(entries),
            "services": [{"name": "shop", "uri": service.uri, "routes": ROUTES}], **settings})

    return start


@pytest.fixture
def api(start_api, issuer):
    return start_api(issuer.setting(plan="large"))
