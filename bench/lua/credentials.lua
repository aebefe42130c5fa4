-- For wrk: requests that go round the lines of a file. A line has headers, with tabs between them.
-- luacheck: globals wrk init request
local requests, sent = {}, 0

function init(arguments)
    for line in io.lines(arguments[1]) do
        local headers = {}
        for name, value in line:gmatch('([^\t:]+): ([^\t]+)') do
            headers[name] = value
        end
        requests[#requests + 1] = wrk.format(nil, nil, headers)
    end
end

function request()
    sent = sent + 1
    return requests[sent % #requests + 1]
end
