#pragma once

#include <string>
#include <vector>

#include "doppio/core/net_writer.h"

namespace doppio::sharding {

inline constexpr int kEveryRank = -1;

// Writes the nets of all ranks side by side. It looks up no operator, and so needs no MPI.
class RankNets {
 public:
  struct IntArg {
    std::string name;
    std::vector<int64_t> values;
    bool is_list = true;
  };
  // Columns of a matrix of pooled embeddings, or of their gradients.
  struct Feature {
    int rank;
    int64_t width;
    // The blob with the whole batch, which only that rank has, and the one with a rank's share.
    std::string at_owner;
    std::string rows;
  };

  // They start as `model` without its operators.
  RankNets(const NetDef& model, int ranks);

  std::string Fresh(const std::string& stem) { return names_.Make(stem); }
  void Avoid(const std::string& name) { names_.Take(name); }
  // The operators that it makes from now on are placed like this one.
  void PlaceLike(const OperatorDef& op) { device_ = DeviceOf(op); }

  void Copy(int rank, const OperatorDef& op, const Names& inputs, const Names& outputs);
  void Add(int rank, const std::string& type, const Names& inputs, const Names& outputs,
           const std::vector<IntArg>& args = {});

  void TakeRows(const std::string& whole, const std::string& rows);
  // `none` is [batch, 0], for a rank that has no feature.
  void Scatter(const std::vector<Feature>& features, const std::string& none);
  void Return(const std::vector<Feature>& features);

  std::vector<NetDef> Finish() { return std::move(nets_); }

 private:
  struct Share {
    Names at_owner;
    Names rows;
    std::vector<int64_t> widths;
  };

  // By rank, and each rank's whole width.
  std::vector<Share> Sort(const std::vector<Feature>& features, std::vector<int64_t>& widths) const;
  std::string Join(int rank, const Names& parts, const std::string& joined);

  std::vector<NetDef> nets_;
  FreshNames names_;
  const DeviceOption* device_ = nullptr;
};

}  // namespace doppio::sharding
