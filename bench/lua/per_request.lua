-- nginx's side of token_bucket.lua, over kept-alive connections.
local client = require('nginx.redis')

return function(port, script_hash, rate)
    local connection = client:new()
    assert(connection:connect('127.0.0.1', port))
    local key = ngx.var.arg_k or ngx.var.http_x_api_key
    local allowed = assert(connection:evalsha(script_hash, 1, 'lua:' .. key, rate))
    connection:set_keepalive(60000, 256)
    if allowed == 0 then
        return ngx.exit(429)
    end
end
