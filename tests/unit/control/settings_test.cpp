#include "fixtures.hpp"

TEST_CASE("an empty settings file gives the defaults") {
    for (const char* text : {"", "# nothing\n", "---\n", "plans:\nadmin:\nredis: ${EMPTY}\n"}) {
        const Settings settings = settings_of(text);
        CHECK(settings.listen.text() == "127.0.0.1:8085");
        CHECK(settings.admin.listen.text() == "127.0.0.1:7777");
        CHECK(format_limit(settings.find_plan("enterprise")->limits[0]) == "rate=500r/s");
        CHECK(!settings.redis.address);
        CHECK(!settings.public_metrics);
    }
}

TEST_CASE("settings read the same however they were saved or spelt") {
    const auto plans = settings_of("plans:\n  free: {rate: 20/s, burst: 5}\n").plans;
    std::string utf16 = "\xFF\xFE";
    for (const char c :
         std::string("plans:\r\n  free:\r\n    rate: ${RATE}/s\r\n    burst: 5\r\n")) {
        utf16 += {c, '\0'};
    }
    for (const std::string& text : std::vector<std::string>{
             "\xEF\xBB\xBFplans:\r\n  free:\r\n    rate: 20r/s\r\n    burst: \"5\"\r\n",
             "plans: {free: [{rate: '20/s', burst: '5'}]}  # ${UNSET}",
             "plans:\n  free: {rate: ${RATE}/s, burst: ${EMPTY:-5}}",
             "plans:\n  free: {<<: {rate: 1/s, burst: 5}, rate: \"${RATE:-1}r/s\"}",
             R"({"plans": {"free": {"rate": "20/s", "burst": 5}}})", utf16}) {
        CHECK(settings_of(text).plans == plans);
    }
    for (const char* size : {"2m", "2MB", "2 MiB", "2048k", "2097152"}) {
        CHECK(settings_of(fmt::format("proxy: {{maxBodySize: {}}}", size)).proxy.max_body_bytes ==
              2 << 20);
    }
    CHECK(settings_of("listen: 80").listen == settings_of("listen: localhost:80").listen);
    CHECK(settings_of("listen: '[::]:80'").listen.text() == "[::]:80");
    CHECK(settings_of("admin: {token: 'abcdefghijklm$${x}'}").admin.token == "abcdefghijklm${x}");
}

TEST_CASE("a wrong setting is refused with its line and cause") {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"\nlisen: 80", R"(2: lisen: unknown name; the nearest known is "listen")"},
        {"anonymous_plan: x",
         R"(1: anonymous_plan: unknown name; the nearest known is "anonymousP)"},
        {"plans:\n a:\n  burst: 1\n  rate: 5", "4: plans.a.rate: rate \"5\" needs a unit"},
        {"plans:\n a:\n  - {rate: 5/s}\n  - {quota: 5}", "4: plans.a[1]: a quota needs a window"},
        {"http: {listen: 80}", "1: http: needs tls"},
        {"tls: []", "1: tls: needs a certificate"},
        {"deny: [10.0.0.0/8, all]", "1: deny[1]: \"all\" is not an address"},
        {"responseHeaders: {A: \"b\\r\\nC: d\"}", "1: responseHeaders.A: a header's value"},
        {"responseHeaders: {A: b, a: c}", "1: responseHeaders.a: is given twice"},
        {"responseHeaders: {Content-Length: 1}", "1: responseHeaders.Content-Length: differs"},
        {"plans:\n a:", "2: plans.a: a plan needs a limit"},
        {"shedOrder: [free, gold]", "1: shedOrder[1]: no plan is named \"gold\""},
        {"shedOrder: [free, free]", "1: shedOrder[1]: is named twice"},
        {"billing: {stripe: {meter: m}}", "1: billing.stripe: needs a key or a keyFile"},
        {"billing: {stripe: {key: k}}", "1: billing.stripe.meter: must be the meter's event name"},
        {"billing: {stripe: {key: \"k\\r\\nX\", meter: m}}", "1: billing.stripe.key: "},
        {"billing: {stripe: {key: k, meter: m, url: stripe}}", "1: billing.stripe.url: "},
        {"webhooks: {url: 'http://a'}", "1: webhooks.secret: must be whsec_ and at least 16 bytes"},
        {"webhooks: {url: 'http://a', secret: 'whsec_this is long, and no base64'}",
         "1: webhooks.secret: must be"},
        {"webhooks: {secret: AAAAAAAAAAAAAAAAAAAAAAAA}", "1: webhooks.url: is required"},
        {"outage: {for: 5m}", "1: outage: needs nodes"},
        {"outage: {nodes: 3, for: 2h}", "1: outage.for: "},
        {"services: {name: 'off', uri: 'http://a', routes: /a}", "1: services.name: must not be"},
        {"anonymousPlan: gold", "1: anonymousPlan: no plan is named \"gold\""},
        {"keys:\n patterns:\n  - match: a*", "3: keys.patterns[0].plan: is required"},
        {"listen: 80\nlisten: 81", "2: listen: is given twice"},
        {"listen: 7777", "1: listen: the public and the admin listener"},
        {"listen: ${PORT}", "1: listen: the environment variable PORT is not set"},
        {"admin:\n listen: :7777", "2: admin.listen: off loopback"},
        {"admin: {token: short}", "1: admin.token: a token is at least 16"},
        {"admin: {token: $ADMIN_TOKEN_OF_THE_FLEET}", "1: admin.token: a variable is written ${"},
        {"admin: {serviceTokens: {a: $(TOKEN_OF_THE_SHOP)}}",
         "1: admin.serviceTokens.a: a variable"},
        {"accessLog: ~/a.log", R"(1: accessLog: only a shell knows "~": write ${HOME}/a.log)"},
        {"listen: http://0.0.0.0:80", R"(1: listen: "http://0.0.0.0:80" is a URL)"},
        {"plans: {a: {rate:5/s}}", "1: plans.a.rate:5/s: unknown name; a space must follow"},
        {"plans: {a: {quota: 1,000}}", "1: plans.a.000: unknown name; write a number without"},
        {"plans: {a: 5/s}", "1: plans.a: must be a set of names and values; limits are written"},
        {"deny: [/a/{id}]", "1: not valid YAML: missing comma in flow sequence; inside [ ]"},
        {"cors: *", "1: not valid YAML: invalid alias detected; put text that starts with '*'"},
        {"admin: 5", "1: admin: must be a set of names and values"},
        {"tls: {certificate: /nowhere}", "1: tls.certificate: cannot read /nowhere"},
        {"listen: 80\n---\nlisten: 81", "3: not valid YAML: a second document"},
        {"admin:\n\tlisten: 80", "2: not valid YAML: a tab indents"},
        {"admin:\n  listen: 80\n\ttoken: x", "3: not valid YAML: a tab indents"},
        {"admin:\n\u00A0\u00A0listen: 80", "2: not valid YAML: a no-break space"},
        {"listen:\u00A080", "1: not valid YAML: a no-break space"},
        {"listen:\u00A080\ncors: x", "1: not valid YAML: a no-break space"},
        {"# \xFC\ndocs: {title: M\xFCller}", "2: not valid YAML: this is not UTF-8"},
        {std::string("listen: 80\n\0", 12), "2: not valid YAML: it holds a zero byte"},
        {"admin: {colour: x}", "1: admin.colour: unknown name; there are listen, token"},
        {"docs: {plans: PRO}",
         R"(1: docs.plans: no plan is named "PRO"; the nearest known is "pro")"},
        {"a: [\n", "2: not valid YAML"},
        {"{\"listen\": 80}\n,", "2: not valid YAML"},
        {"a: &a [*a]", "1: a[0]"},
        {"services:\n - {name: a, uri: 'http://localhost:7777', routes: /a}",
         "2: services[0].uri: http://localhost:7777 leads to the gateway's own listener"},
        {"services:\n - {name: a, uri: 'http://a', routes: /a}\n"
         " - {name: b, uri: 'http://b', routes: /a/}",
         R"(3: services[1].routes: the route "/a/" belongs to the service "a")"},
    };
    for (const auto& [text, message] : cases) {
        CHECK_THROWS_WITH(settings_of(text), StartsWith("h.yaml:" + message));
    }
    CHECK_THROWS_WITH(settings_of("redis: redis://:hunter2@host:port"), !Contains("hunter2"));
}

TEST_CASE("a fixed service may have replicas") {
    const Settings settings = settings_of(
        "services:\n"
        " - {name: a, uri: 'http://one', routes: [{path: /a/:id, cost: '2'}]}\n"
        " - {name: a, uri: 'http://two', routes: [{path: /a/:id, cost: 2}]}");
    CHECK(settings.services.find("a")->instances.size() == 2);
}
