-- Takes or prolongs a turn, unless another has it. Returns 1 if the caller has it now.
--
-- KEYS[1]  the turn
-- ARGV     the caller, and the turn's length in milliseconds

if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then
    return 0
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
