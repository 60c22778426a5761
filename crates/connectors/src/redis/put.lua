-- Writes a state's values, unless it has another owner.
-- KEYS: the owners, and then the hash or each string.
-- ARGV: the state's name, its owner, the expiry in ms or 0, and then each value, in a hash after its field.
-- An empty value deletes.
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
local expires = ARGV[3] ~= '0'
if string.sub(ARGV[1], 1, 5) == 'hash:' then
  for at = 4, #ARGV, 2 do
    if ARGV[at + 1] == '' then
      redis.call('HDEL', KEYS[2], ARGV[at])
    else
      redis.call('HSET', KEYS[2], ARGV[at], ARGV[at + 1])
    end
  end
  if expires then redis.call('PEXPIRE', KEYS[2], ARGV[3]) end
else
  for at = 4, #ARGV do
    if ARGV[at] == '' then
      redis.call('DEL', KEYS[at - 2])
    else
      redis.call('SET', KEYS[at - 2], ARGV[at])
      if expires then redis.call('PEXPIRE', KEYS[at - 2], ARGV[3]) end
    end
  end
end
return 1
