-- A node's heartbeat. All of its standing leases hold while its term does.
--
-- KEYS[1]  the terms that last, by their deadlines
-- KEYS[2]  the terms that have ended, by when
-- ARGV     a Heartbeat (shared/limits/heartbeat.hpp), and the channel for notices
--
-- Returns a HeartbeatReply. A term that has ended never lasts again, so nodes can carry that fact
-- to counters on any shard.

local BEGIN, RENEW, LEAVE = 1, 2, 3  -- HeartbeatAction; any other only watches
local FLEET_NOTICE = 'T'

local lasting, ended = KEYS[1], KEYS[2]
local action, number, term_ms, remember_ms, most_remembered = struct.unpack('<ddddd', ARGV[1])
local term = string.format('%.0f', number)

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local changed = false

local function end_term(id, moment)
    redis.call('ZREM', lasting, id)
    redis.call('ZADD', ended, 'NX', moment, id)
    redis.call('ZREMRANGEBYSCORE', ended, '-inf', now - remember_ms)
    redis.call('ZREMRANGEBYRANK', ended, 0, -most_remembered - 1)
    redis.call('PEXPIRE', ended, remember_ms)
    changed = true
end

local overdue = redis.call('ZRANGEBYSCORE', lasting, '-inf', now, 'WITHSCORES')
for i = 1, #overdue, 2 do
    end_term(overdue[i], overdue[i + 1])
end

local lasts = redis.call('ZSCORE', lasting, term)
if action == BEGIN and not lasts and not redis.call('ZSCORE', ended, term) then
    lasts, changed = true, true
end
if lasts and (action == BEGIN or action == RENEW) then
    redis.call('ZADD', lasting, now + 1 + term_ms, term)
    redis.call('PEXPIRE', lasting, remember_ms)
elseif action == LEAVE then
    end_term(term, now + 1)
    lasts = false
end
if changed then
    redis.pcall('PUBLISH', ARGV[2], FLEET_NOTICE)
end

local reply = {struct.pack('<ddd', lasts and 1 or 0, redis.call('ZCARD', lasting), now)}
local endings = redis.call('ZRANGEBYSCORE', ended, '-inf', '+inf', 'WITHSCORES')
for i = 1, #endings, 2 do
    reply[#reply + 1] = struct.pack('<dd', tonumber(endings[i]), tonumber(endings[i + 1]))
end
return table.concat(reply)
