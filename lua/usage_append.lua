-- Puts one batch of usage in the inbox, exactly once. Returns the bytes that wait to be folded.
--
-- KEYS[1]  the inbox
-- KEYS[2]  its state
-- KEYS[3]  the number of the sender's last batch; absent for copies, which may be repeated
-- ARGV     the packed rows, and the batch's number
--
-- A sender repeats a batch until it is acknowledged, and only then sends the next.

local REMEMBER_SENDER_S = 35 * 86400

if KEYS[3] then
    if tonumber(redis.call('GET', KEYS[3]) or 0) >= tonumber(ARGV[2]) then
        return 0
    end
    redis.call('SET', KEYS[3], ARGV[2], 'EX', REMEMBER_SENDER_S)
end
redis.call('XADD', KEYS[1], '*', 'rows', ARGV[1])
return redis.call('HINCRBY', KEYS[2], 'waiting', #ARGV[1])
