"""The limiter among nginx's other handlers."""

import subprocess

import pytest

TWO = "headgate_plan two quota=2 window=1h;"


@pytest.mark.parametrize("path, server", [
    ("/", "index page.html;"),
    ("/none", "location /none { try_files $uri /page.html; }"),
    ("/none", "location /none { try_files $uri @page; } location @page { return 200 page; }"),
    ("/none", "error_page 404 =200 /page.html; log_not_found off;"),
    ("/old", "location /old { rewrite ^ /page.html last; }"),
    ("/old", "rewrite ^/old /page.html last;"),
    ("/accel", "location /accel { proxy_pass UPSTREAM; }"),
    ("/page.html", "location /page { auth_request /check; } location /check { return 204; }"),
])
def test_one_charge_and_one_set_of_headers(start_node, any_store, upstream, path, server):
    upstream.reply_headers = {"X-Accel-Redirect": "/page.html"}
    node = start_node(any_store + TWO,
                      "headgate_limit two;" + server.replace("UPSTREAM", upstream.url))
    (node.folder / "page.html").write_text("page")
    for remaining in ("1", "0"):
        reply = node.get(path)
        assert (reply.status, reply.text) == (200, "page")
        assert reply.headers.get_all("X-RateLimit-Remaining") == [remaining]
    assert node.get(path).status == 429


@pytest.mark.parametrize("check, refusal", [
    ("deny all;", 403),
    ("auth_basic shop; auth_basic_user_file /dev/null;", 401),
    ("auth_request /check;", 403),
])
def test_the_limiter_runs_before_nginx_checks_access(start_node, any_store, check, refusal):
    node = start_node(any_store + "headgate_plan two rate=2r/h;", f"""
        location / {{ headgate_limit two; {check} empty_gif; }}
        location /check {{ return 403; }}""")
    assert node.statuses(3) == [refusal, refusal, 429]


def test_a_service_cannot_add_a_second_standing(start_node, upstream):
    upstream.reply_headers = {"x-ratelimit-limit": "999"}
    node = start_node(TWO, f"location / {{ headgate_limit two; proxy_pass {upstream.url}; }}")
    assert node.get().headers.get_all("X-RateLimit-Limit") == ["2"]


@pytest.mark.parametrize("answer, status, text", [
    ("return 200 $uri;", 200, "/a"),
    ("rewrite ^(.*)$ $1b; return 200 $uri;", 200, "/ab"),
    ("if ($uri) { return 202 yes; } return 200 no;", 202, "yes"),
    ("return 204;", 204, ""),
])
def test_return_is_limited_too(start_node, any_store, answer, status, text):
    node = start_node(any_store + TWO,
                      f"location / {{ set $plan two; headgate_limit $plan; {answer} }}")
    assert [(r.status, r.text) for r in (node.get("/a"), node.get("/a"))] == [(status, text)] * 2
    assert node.get("/a").status == 429


def test_return_in_a_server_block_is_limited(start_node, any_store):
    node = start_node(any_store + TWO, "headgate_limit two; return 301 /elsewhere;")
    assert node.statuses(3) == [301, 301, 429]


def test_satisfy_any_neither_opens_a_location_nor_lifts_a_refusal(start_node, any_store):
    node = start_node(any_store + TWO, """
        satisfy any;
        location /closed { headgate_limit two key=a; deny all; empty_gif; }
        location /open { headgate_limit two key=b; allow all; empty_gif; }
        location /keyed { headgate_auth required; allow all; empty_gif; }""")
    assert node.get("/closed").status == 403
    assert node.statuses(3, "/open") == [200, 200, 429]
    assert node.get("/keyed").status == 401


def test_error_page_gives_a_refusal_its_own_body(start_node, any_store):
    node = start_node(any_store + TWO, """
        headgate_limit two;
        error_page 429 /slow;
        location / { empty_gif; }
        location /slow { return 200 'slow down, $headgate_plan'; }""")
    node.statuses(2)
    reply = node.get()
    assert (reply.status, reply.text) == (429, "slow down, two")
    assert reply.headers.get_all("X-RateLimit-Remaining") == ["0"]
    assert int(reply.headers["Retry-After"]) > 0


def test_http2_streams_share_the_limit(start_node, any_store):
    node = start_node(f"{any_store} headgate_plan p quota=40 window=1h;",
                      "location / { headgate_limit p; empty_gif; }", listen="http2")
    subprocess.run(["h2load", "-n100", "-c2", "-m25", f"http://127.0.0.1:{node.port}/"],
                   check=True, capture_output=True, timeout=30)
    assert sorted(line[:3] for line in node.verdicts(100)) == ["200"] * 40 + ["429"] * 60


def test_a_refused_flood_writes_no_log_lines(start_node, any_store):
    node = start_node(any_store + TWO, "location / { headgate_limit two; empty_gif; }")
    client = node.connect()
    client.get("/")
    before = node.log().count("\n")
    assert [client.get("/").status for _ in range(300)].count(429) == 299
    assert node.log().count("\n") - before < 3


@pytest.mark.parametrize("page, location", [
    ("= @other", "location @other { proxy_pass UPSTREAM; }"),
    ("/other", "location /other { headgate_auth required; proxy_pass UPSTREAM; }"),
    ("= @other", "location @other { try_files /page.html =404; }"),
])
def test_an_error_page_is_no_way_round_a_refusal(start_node, upstream, page, location):
    node = start_node(TWO, f"headgate_limit two; error_page 429 {page}; location / {{ empty_gif; }}"
                      + location.replace("UPSTREAM", upstream.url))
    (node.folder / "page.html").write_text("page")
    assert node.statuses(3) == [200, 200, 429]
    assert node.get().json()["plan"] == "two" and not upstream.seen


@pytest.mark.parametrize("page, location", [
    ("/page.html", ""),
    ("@other", "location @other { try_files /page.html =404; }"),
    ("/other", "location /other { headgate_limit off; proxy_pass UPSTREAM; }"),
])
def test_an_error_page_may_be_a_file_or_exempt(start_node, upstream, page, location):
    server = f"headgate_limit two; error_page 429 {page}; location = / {{ empty_gif; }} {location}"
    node = start_node(TWO, server.replace("UPSTREAM", upstream.url))
    (node.folder / "page.html").write_text("page")
    assert node.statuses(3) == [200, 200, 429]
    assert node.get().text == "page" or upstream.seen


def test_a_shadow_with_an_unknown_plan_refuses_nothing_and_logs_no_url(start_node):
    node = start_node(TWO, "location / { headgate_limit $arg_plan shadow; headgate_limit two;"
                      "empty_gif; }")
    assert node.statuses(3, "/?plan=gold&key=a-secret") == [200, 200, 429]
    assert 'unknown plan "gold"' in node.log() and "a-secret" not in node.log()
