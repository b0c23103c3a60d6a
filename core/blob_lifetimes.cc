#include "doppio/core/blob_lifetimes.h"

#include <map>
#include <unordered_set>

namespace doppio {

BlobLifetimes::BlobLifetimes(std::span<const std::unique_ptr<Node>> nodes) : nodes_(nodes) {
  for (int op = 0; op < std::ssize(nodes); ++op) {
    for (const std::string& name : nodes[op]->input_names()) {
      uses_.try_emplace(name, Uses{op, op, -1, true}).first->second.last = op;
    }
    for (const std::string& name : nodes[op]->output_names()) {
      Uses& uses = uses_.try_emplace(name, Uses{op}).first->second;
      uses.last = uses.last_write = op;
      ++uses.writers;
    }
  }
}

bool BlobLifetimes::MayView(int op, int i) const {
  const Node& node = *nodes_[op];
  if (!node.schema().passes_through() || i >= std::ssize(node.input_names()) ||
      node.schema().outputs().at(i).residence != Residence::kDevice) {
    return false;
  }
  const Uses& output = uses_.at(node.output_names()[i]);
  return !output.is_input && output.first == op && output.last_write == op &&
         uses_.at(node.input_names()[i]).last_write < op;
}

std::unordered_map<std::string_view, std::string_view> BlobLifetimes::Reuse(
    const std::vector<std::string>& kept) const {
  std::unordered_set<std::string_view> apart(kept.begin(), kept.end());
  for (int op = 0; op < std::ssize(nodes_); ++op) {
    const Node& node = *nodes_[op];
    for (int i = 0; i < std::ssize(node.output_names()); ++i) {
      if (MayView(op, i)) apart.insert({node.input_names()[i], node.output_names()[i]});
      if (node.schema().outputs().at(i).residence == Residence::kHost ||
          !node.context().device().is_cpu())
        apart.insert(node.output_names()[i]);
    }
  }
  std::unordered_map<std::string_view, std::string_view> owner_of;
  // The one freed last is the likeliest to be in the cache.
  std::vector<std::string_view> pool;
  std::multimap<int, std::string_view> freed_after;
  for (int op = 0; op < std::ssize(nodes_); ++op) {
    for (const std::string& name : nodes_[op]->output_names()) {
      const Uses& uses = uses_.at(name);
      if (uses.is_input || uses.first != op || apart.contains(name)) continue;
      owner_of[name] = pool.empty() ? std::string_view(name) : pool.back();
      if (!pool.empty()) pool.pop_back();
      freed_after.emplace(uses.last, owner_of[name]);
    }
    for (auto [at, end] = freed_after.equal_range(op); at != end; ++at) pool.push_back(at->second);
  }
  return owner_of;
}

}  // namespace doppio
