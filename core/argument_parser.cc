#include "doppio/core/argument_parser.h"

#include <algorithm>
#include <array>
#include <optional>

#include "doppio/proto/doppio.pb.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

// Caffe2's tools put these on operators that never read them.
constexpr std::array<std::string_view, 6> kInert = {"use_cudnn",       "exhaustive_search",
                                                    "ws_nbytes_limit", "cudnn_exhaustive_search",
                                                    "max_num_tasks",   "order"};
constexpr std::array<std::string_view, 2> kInertAtZero = {"decay_", "weight_decay_"};

// The value as `type`, if it can serve as one: an integer serves as a float, one value as a list.
std::optional<ArgValue> ValueAs(ArgType type, const Argument& arg) {
  using enum ArgType;
  ArgValue value = {{arg.ints().begin(), arg.ints().end()},
                    {arg.floats().begin(), arg.floats().end()},
                    {arg.strings().begin(), arg.strings().end()}};
  if (arg.has_i()) value.ints.push_back(arg.i());
  if (arg.has_f()) value.floats.push_back(arg.f());
  if (arg.has_s()) value.strings.push_back(arg.s());
  const size_t count = value.ints.size() + value.floats.size() + value.strings.size();
  const bool is_list = type == kInts || type == kFloats || type == kStrings;
  if (arg.has_n() || arg.has_t() || arg.nets_size() || arg.tensors_size() || arg.qtensors_size() ||
      (!is_list && count != 1)) {
    return {};
  }
  if (type == kDataType) {
    if (!value.floats.empty()) return {};
  } else if (type == kString || type == kStrings) {
    if (value.strings.size() != count) return {};
  } else if (type == kBool || type == kInt || type == kInts) {
    if (value.ints.size() != count) return {};
  } else if (value.ints.size() == count) {
    value.floats.assign(value.ints.begin(), value.ints.end());
    if (type == kFloat) value.ints.clear();  // the others keep the exact values too
  } else if (value.floats.size() != count) {
    return {};
  }
  return value;
}

// Which fields of the message are set, without their values, which may be weights.
std::string FieldsOf(const Argument& arg) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  Argument::GetReflection()->ListFields(arg, &fields);
  std::vector<std::string> names;
  for (const auto* field : fields) {
    if (field->number() == Argument::kNameFieldNumber) continue;
    const std::string name(field->name());
    names.push_back(field->is_repeated()
                        ? Format("{} {}", Argument::GetReflection()->FieldSize(arg, field), name)
                        : Format("the field {}", name));
  }
  return names.empty() ? "no value" : Join(names, " and ");
}

bool IsDefault(const Schema::Arg& declared, const Argument& arg) {
  const bool has_default = declared.fallback != ArgValue{};
  return has_default && ValueAs(declared.type, arg) == declared.fallback;
}

void HandleUnknown(const Schema& schema, const Argument& arg,
                   FunctionRef<void(const std::string&)> warn) {
  const bool is_zero = ValueAs(ArgType::kFloat, arg) == ArgValue{{}, {0}, {}};
  if (std::ranges::contains(kInert, arg.name()) ||
      (is_zero && std::ranges::contains(kInertAtZero, arg.name()))) {
    return;
  }
  std::vector<std::string> names;
  for (const Schema::Arg& declared : schema.args()) names.push_back(declared.name);
  if (const std::optional<std::string> near = NearestName(arg.name(), names)) {
    DOPPIO_ENFORCE(IsDefault(*std::ranges::find(schema.args(), *near, &Schema::Arg::name), arg),
                   "there is no argument {}{}", Quote(arg.name()), Suggestion(arg.name(), names));
  } else {
    warn(Format("{} has no argument {}; it is ignored", schema.name(), Quote(arg.name())));
  }
}

// FNV-1a, which unlike std::hash is the same in every build.
uint64_t SeedFor(const OperatorDef& def, uint32_t seed) {
  uint64_t hash = 0xcbf29ce484222325;
  const auto mix = [&](uint64_t value) { hash = (hash ^ value) * 0x100000001b3; };
  mix(seed);
  for (const std::string& output : def.output()) {
    for (const unsigned char c : output) mix(c);
    mix(256);
  }
  return hash;
}

}  // namespace

Arguments ParseArguments(const Schema& schema, const OperatorDef& def, uint32_t seed,
                         FunctionRef<void(const std::string&)> warn) {
  std::vector<Arguments::Entry> entries;
  for (const Schema::Arg& declared : schema.args()) {
    entries.push_back({declared.name, false, declared.fallback});
  }
  for (const Argument& arg : def.arg()) {
    if (schema.is_internal() && arg.name() == kUnfusedArgument) continue;
    const auto declared = std::ranges::find(schema.args(), arg.name(), &Schema::Arg::name);
    if (declared == schema.args().end()) {
      HandleUnknown(schema, arg, warn);
      continue;
    }
    DOPPIO_ENFORCE(declared->supported || IsDefault(*declared, arg),
                   "the argument {} is not supported", Quote(arg.name()));
    std::optional<ArgValue> value = ValueAs(declared->type, arg);
    if (!value) {
      Fail("the argument {} has {}, but must be of type {}", Quote(arg.name()), FieldsOf(arg),
           declared->type);
    }
    Arguments::Entry& entry = entries[declared - schema.args().begin()];
    DOPPIO_ENFORCE(!entry.given || entry.value == *value,
                   "the argument {} is given twice, with different values", Quote(arg.name()));
    entry.given = true;
    entry.value = std::move(*value);
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    DOPPIO_ENFORCE(entries[i].given || !schema.args()[i].required, "the argument {} is needed",
                   Quote(entries[i].name));
  }
  return {std::move(entries), SeedFor(def, seed)};
}

}  // namespace doppio
