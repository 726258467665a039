-- Runs commands in one step, even on a full Redis, if a hash's field is as expected.
--
-- KEYS     the hash, or none for no condition
-- ARGV     the field, its expected value ('' for none), and then the commands
-- Returns  whether they ran

if KEYS[1] and (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
evenWhenFull()
run(3)
return 1
