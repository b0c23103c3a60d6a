#include "doppio/core/schema.h"

#include <algorithm>
#include <cmath>

namespace doppio {
namespace {

void AddPort(Schema::Ports& ports, std::string_view name, std::string_view doc, Residence residence,
             bool required) {
  ports.list.push_back({std::string(name), std::string(doc), residence});
  ports.max = ports.list.size();
  if (required) ports.min = ports.max;
}

}  // namespace

const Schema::Port& Schema::Ports::at(int i) const {
  const int size = list.size();
  return list[i < size ? i : size - period + (i - size) % period];
}

Schema& Schema::Doc(std::string_view text) {
  doc_ = text;
  return *this;
}

Schema& Schema::Input(std::string_view name, std::string_view doc, Residence residence) {
  AddPort(inputs_, name, doc, residence, true);
  return *this;
}

Schema& Schema::OptionalInput(std::string_view name, std::string_view doc, Residence residence) {
  AddPort(inputs_, name, doc, residence, false);
  return *this;
}

Schema& Schema::Output(std::string_view name, std::string_view doc, Residence residence) {
  AddPort(outputs_, name, doc, residence, true);
  return *this;
}

Schema& Schema::OptionalOutput(std::string_view name, std::string_view doc, Residence residence) {
  AddPort(outputs_, name, doc, residence, false);
  return *this;
}

Schema& Schema::RepeatInputs(int period) {
  DOPPIO_ENFORCE(period > 0 && period <= std::ssize(inputs_.list),
                 "{} repeats inputs that it has not declared", name_);
  inputs_.max = kUnlimited;
  inputs_.period = period;
  return *this;
}

Schema& Schema::RepeatOutputs() {
  DOPPIO_ENFORCE(!outputs_.list.empty(), "{} repeats an output that it has not declared", name_);
  outputs_.max = kUnlimited;
  return *this;
}

Schema& Schema::AddArg(std::string_view name, ArgType type, std::string_view doc,
                       ArgValue fallback) {
  args_.push_back({std::string(name), type, std::string(doc), std::move(fallback)});
  return *this;
}

Schema& Schema::BoolArg(std::string_view name, bool fallback, std::string_view doc) {
  return AddArg(name, ArgType::kBool, doc, {{fallback}, {}, {}});
}

Schema& Schema::IntArg(std::string_view name, int64_t fallback, std::string_view doc) {
  return AddArg(name, ArgType::kInt, doc, {{fallback}, {}, {}});
}

Schema& Schema::FloatArg(std::string_view name, float fallback, std::string_view doc) {
  return AddArg(name, ArgType::kFloat, doc, {{}, {fallback}, {}});
}

Schema& Schema::StringArg(std::string_view name, std::string_view fallback, std::string_view doc) {
  return AddArg(name, ArgType::kString, doc, {{}, {}, {std::string(fallback)}});
}

Schema& Schema::OptionalArg(std::string_view name, ArgType type, std::string_view doc) {
  return AddArg(name, type, doc, {});
}

Schema& Schema::RequiredArg(std::string_view name, ArgType type, std::string_view doc) {
  AddArg(name, type, doc, {}).args_.back().required = true;
  return *this;
}

Schema& Schema::UnsupportedArg(std::string_view name, std::string_view doc, float harmless) {
  ArgValue fallback;
  if (!std::isnan(harmless)) fallback.floats = {harmless};
  AddArg(name, ArgType::kFloat, doc, fallback).args_.back().supported = false;
  return *this;
}

Schema& Schema::InPlace(int input, int output) {
  in_place_.emplace_back(input, output);
  return *this;
}

Schema& Schema::InPlaceAny() {
  in_place_any_ = true;
  return *this;
}

Schema& Schema::PassesThrough() {
  passes_through_ = true;
  return *this;
}

Schema& Schema::HostOnly() {
  host_only_ = true;
  return *this;
}

Schema& Schema::Random() {
  is_random_ = true;
  return *this;
}

Schema& Schema::HasEffect() {
  has_effect_ = true;
  return *this;
}

Schema& Schema::Internal() {
  is_internal_ = true;
  return *this;
}

Schema& Schema::Shapes(ShapeFunction function) {
  shape_function_ = function;
  return *this;
}

Schema& Schema::Gradient(GradientMaker maker) {
  differentiation_ = Differentiation::kMaker;
  gradient_maker_ = std::move(maker);
  return *this;
}

Schema& Schema::StopsGradient() {
  differentiation_ = Differentiation::kStops;
  return *this;
}

Schema& Schema::NoGradient() {
  differentiation_ = Differentiation::kNone;
  return *this;
}

bool Schema::AllowsInPlace(int input, int output) const {
  return in_place_any_ || std::ranges::contains(in_place_, std::pair(input, output));
}

}  // namespace doppio
