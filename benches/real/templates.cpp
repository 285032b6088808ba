// Input for the compiler: library templates to parse, instantiate and optimise.
#include <map>
#include <vector>

template <class Key> int tally(const std::vector<Key> &keys) {
    std::map<Key, std::vector<int>> places;
    int place = 0;
    for (const Key &key : keys)
        places[key].push_back(place++);
    return static_cast<int>(places.size());
}

template int tally(const std::vector<long> &);
