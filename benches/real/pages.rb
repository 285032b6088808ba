# Ruby rendering pages from records. Longer strings, arrays and hashes keep their
# contents in blocks from malloc, which the collector frees in waves.
kept = Array.new(6000)
sum = 0
18_000.times do |number|
  record = { id: number, title: "An article with the number #{number}", body: 'some words ' * (3 + number % 40) }
  record[:tags] = Array.new(4 + number % 5) { |tag| "a tag of some length, #{tag}" }
  page = +"<h1>#{record[:title]}</h1>"
  record[:tags].each { |tag| page << '<li>' << tag.upcase << '</li>' }
  page << record[:body]
  kept[number * 7919 % kept.size] = record.merge(page: page)
  sum += page.size
end
puts sum
