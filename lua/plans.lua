-- The fleet's plans; docs/storage.md describes the fields. ARGV[2] names a step.
--
-- KEYS[1]  the book, a hash
-- KEYS[2]  the nodes that are in it, by when they count as gone
-- ARGV[1]  the channel on which a change is announced

local NODE_LIFE_MS = 20000

local book, nodes = KEYS[1], KEYS[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local steps = {}

-- The version is a time, so that none comes twice after Redis has lost its data.
local function announce()
    redis.call('HSET', book, 'version', time[1] .. '.' .. time[2])
    redis.pcall('PUBLISH', ARGV[1], '')
end

function steps.leave(node)
    redis.call('ZREM', nodes, node)
    redis.call('HDEL', book, 'node ' .. node)
    announce()
end

-- Says which plans a node's settings have. Returns the book, unless it is still at `version`.
function steps.sync(version, node, report)
    redis.call('ZADD', nodes, now + NODE_LIFE_MS, node)
    if redis.call('HGET', book, 'node ' .. node) ~= report then
        redis.call('HSET', book, 'node ' .. node, report)
        for name, limits in pairs(cjson.decode(report).plans) do
            redis.call('HSET', book, 'kept ' .. name, limits)
        end
        announce()
    end
    for _, gone in ipairs(redis.call('ZRANGEBYSCORE', nodes, '-inf', now)) do
        steps.leave(gone)
    end
    return redis.call('HGET', book, 'version') == version and {} or redis.call('HGETALL', book)
end

function steps.put(name, limits)
    redis.call('HSET', book, 'made ' .. name, limits)
    announce()
end

-- From a backup, where what running nodes have said stands.
function steps.keep(name, limits)
    redis.call('HSETNX', book, 'kept ' .. name, limits)
    announce()
end

function steps.delete(name)
    redis.call('HDEL', book, 'made ' .. name, 'kept ' .. name)
    announce()
end

return steps[ARGV[2]](unpack(ARGV, 3))
