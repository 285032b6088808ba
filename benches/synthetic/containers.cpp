// C++ containers through new and sized delete: an index of strings is built,
// copied, walked and thinned. The walks feel where the nodes were put.
#include "../bench.h"

#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

struct Document {
    std::string title;
    std::vector<std::string> words;
};

uint64_t index_documents(Random &random) {
    std::list<std::shared_ptr<Document>> documents;
    std::unordered_map<size_t, std::vector<std::shared_ptr<Document>>> by_topic;
    std::map<size_t, Document> archive;
    for (size_t number = 0; number < 20000; number++) {
        auto document = std::make_shared<Document>();
        document->title.assign(skewed(&random, 16, 3), 't');
        for (size_t words = between(&random, 1, 16); words--;)
            document->words.emplace_back(skewed(&random, 8, 4), 'w');
        by_topic[below(&random, 5000)].push_back(document);
        if (number % 2)
            archive[below(&random, 8000)] = *document;
        documents.push_back(std::move(document));
        if (number % 4 == 0)
            by_topic.erase(below(&random, 5000));
    }
    documents.remove_if([](const auto &document) { return document->words.size() % 3 == 0; });
    uint64_t sum = 0;
    for (const auto &document : documents)
        for (const auto &word : document->words)
            sum += word.size() + word.back();
    for (const auto &[number, document] : std::map(archive))
        sum += number + document.title.back();
    return sum;
}

} // namespace

int main(int argc, char **argv) {
    Random random = seeded(0);
    uint64_t sum = 0;
    for (size_t rounds = scaled(argc, argv, 3); rounds--;)
        sum += index_documents(random);
    return finish(sum);
}
