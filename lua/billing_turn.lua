-- Takes or prolongs a turn, unless another has it. Returns 0 then, 1 if it was free, and 2 if the
-- caller had it already.
--
-- KEYS[1]  the turn
-- ARGV     the caller, and the turn's length in milliseconds

local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
    return 0
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return holder and 2 or 1
