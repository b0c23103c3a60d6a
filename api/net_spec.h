#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/core/device.h"
#include "doppio/core/gradient.h"

namespace doppio {

class NetDef;

// The value of an operator's argument: {"axis", 1}, {"scale", 0.5}, {"shape", {2, 3}}.
struct Arg : GradientBuilder::Arg {
  using Base = GradientBuilder::Arg;

  template <std::integral T>
  Arg(std::string name, T i) : Base(std::move(name), static_cast<int64_t>(i)) {}
  template <std::floating_point T>
  Arg(std::string name, T f) : Base(std::move(name), static_cast<float>(f)) {}
  Arg(std::string name, std::string s) : Base(std::move(name), ArgValue{{}, {}, {std::move(s)}}) {}
  template <class T>
  Arg(std::string name, const std::vector<T>& list) : Base(std::move(name), ArgValue{}) {
    if constexpr (std::integral<T>) {
      value.ints.assign(list.begin(), list.end());
    } else if constexpr (std::floating_point<T>) {
      value.floats.assign(list.begin(), list.end());
    } else {
      value.strings.assign(list.begin(), list.end());
    }
  }
  template <class T>
  Arg(std::string name, std::initializer_list<T> list)
      : Arg(std::move(name), std::vector<T>(list)) {}
};
using Args = std::vector<Arg>;

// A NetDef that can be read, built and written without protobuf's headers. It serves wherever a
// NetDef is taken.
class NetSpec {
 public:
  using Names = std::vector<std::string>;

  NetSpec();
  explicit NetSpec(NetDef def);
  NetSpec(const NetSpec& other);
  NetSpec& operator=(const NetSpec& other);
  ~NetSpec();

  // From a file or from bytes, in binary or text form.
  static NetSpec Read(const std::string& path);
  static NetSpec Parse(std::string_view bytes);
  // As text if the name ends in .pbtxt, .prototxt or .txt.
  void Write(const std::string& path) const;

  // Appends an operator. A misspelt type or argument is refused here.
  NetSpec& Add(const std::string& type, const Names& inputs, const Names& outputs,
               const Args& args = {});
  // Places the operator that was added last.
  NetSpec& On(Device device);

  operator const NetDef&() const { return *def_; }
  NetDef& def() { return *def_; }

 private:
  std::unique_ptr<NetDef> def_;
};

}  // namespace doppio
