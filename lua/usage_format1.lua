-- Reads a day of usage in format 1, and deletes it once it has been copied. ARGV[1] names a step.
--
-- KEYS[1]  the day's counts, to which older nodes may still add
-- KEYS[2]  counts that were frozen, to be copied
-- KEYS[3]  how often that was done: the generation of the frozen counts. KEYS[1] is the next.
-- KEYS[4]  exists while a control plane copies them
-- KEYS[5]  the day's senders, whose expiry tells when the last batch came
-- KEYS[6], KEYS[7]  the day's rankings

local FIELDS_PER_PAGE = 1000
local TURN_MS = 10000
local REMEMBER_SENDERS_S = 35 * 86400

local generation = tonumber(redis.call('GET', KEYS[3]) or 0)
local steps = {}

function steps.generation()
    return generation
end

-- As HSCAN. A cursor outlasts the freezing, which only renames the hash.
function steps.scan(wanted, cursor, pattern)
    local key = ({[generation] = KEYS[2], [generation + 1] = KEYS[1]})[tonumber(wanted)]
    if not key then
        return {'0', {}}
    end
    return redis.call('HSCAN', key, cursor, 'MATCH', pattern, 'COUNT', FIELDS_PER_PAGE)
end

function steps.erase(consumer, service)
    for counts = 1, 2 do
        local row = '\t' .. consumer .. '\t' .. service
        redis.call('HDEL', KEYS[counts], 'r' .. row, 'u' .. row)
        redis.call('ZREM', KEYS[5 + counts], consumer)
    end
end

-- Returns the generation to copy, 0 to try again later, or nil if nothing is left.
function steps.freeze(quiet_s)
    local frozen = redis.call('EXISTS', KEYS[2]) == 1
    if not frozen and redis.call('EXISTS', KEYS[1]) == 0 then
        return nil
    end
    local written_ago_s = REMEMBER_SENDERS_S - redis.call('TTL', KEYS[5])
    if not frozen and written_ago_s < tonumber(quiet_s)
        or not redis.call('SET', KEYS[4], 1, 'NX', 'PX', TURN_MS) then
        return 0
    end
    if frozen then
        return generation
    end
    redis.call('RENAME', KEYS[1], KEYS[2])
    return redis.call('INCR', KEYS[3])
end

-- The senders stay until they expire: a spool file may repeat one of their batches.
function steps.free(copied)
    if tonumber(copied) == generation then
        redis.call('UNLINK', KEYS[2], KEYS[4], KEYS[6], KEYS[7])
    end
end

return steps[ARGV[1]](unpack(ARGV, 2))
