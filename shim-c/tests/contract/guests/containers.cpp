// Work for the C++ compiler. It is only translated to assembly.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

std::vector<std::string> by_frequency(std::vector<std::string> words) {
    std::map<std::string, int> counts;
    for (const auto &word : words)
        counts[word]++;
    std::stable_sort(words.begin(), words.end(),
                     [&](const auto &left, const auto &right) { return counts[left] > counts[right]; });
    return words;
}
