-- Lua, whose every table, string and closure comes from realloc: trees that die
-- young beside one that stays, then growing lists of new strings.
local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

local function size(node)
  return node[1] and 1 + size(node[1]) + size(node[2]) or 1
end

local lasting, sum = tree(15), 0
for _ = 1, 30 do sum = sum + size(tree(12)) end
for round = 1, 750 do
  local words = {}
  for number = 1, 100 do
    local entry = { text = "word" .. round * number, length = function() return number end }
    words[#words + 1] = entry.text:rep(entry.length() % 7 + 1)
  end
  sum = sum + #table.concat(words, " ")
end
print(sum + size(lasting))
