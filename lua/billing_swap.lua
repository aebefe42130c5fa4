-- Replaces a field's value, if that is still the one that was read. Returns 1 if it was.
--
-- KEYS[1]  a hash
-- ARGV     the field, its old value and its new one; an empty value stands for none

if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then
    return 0
end
if ARGV[3] == '' then
    redis.call('HDEL', KEYS[1], ARGV[1])
else
    redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
end
return 1
