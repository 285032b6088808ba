# jq regrouping a document of orders, and printing and parsing it again.
map(.words = (.note | split(" ")) | .total = ([.lines[].count] | add))
| group_by(.customer)
| map({ customer: .[0].customer, items: [.[].lines[].item], words: (map(.words) | add | unique) })
| tojson
| fromjson
| map((.items | length) + (.words | join(",") | length))
| add
