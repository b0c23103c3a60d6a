#include "doppio/core/io/net_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <iconv.h>

#include <algorithm>
#include <limits>

#include "doppio/core/io/file_kind.h"
#include "doppio/proto/containers.pb.h"
#include "doppio/proto/doppio.pb.h"
#include "doppio/utils/error.h"
#include "doppio/utils/file.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

constexpr int kMaxOperators = 1'000'000;

// The near name, if protobuf's message is about a field that does not exist.
std::string FieldSuggestion(std::string_view message) {
  const std::vector<std::string> parts = Split(message, '"');
  if (parts.size() < 4 || parts[2] != " has no field named ") return "";
  const auto* type = NetDef::descriptor()->file()->pool()->FindMessageTypeByName(parts[1]);
  std::vector<std::string> fields(type ? type->field_count() : 0);
  for (size_t i = 0; i < fields.size(); ++i) fields[i] = type->field(i)->name();
  return Suggestion(parts[3], fields);
}

class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, absl::string_view message) override {
    if (!text.empty()) return;
    std::string shown(message.substr(0, 200));
    std::ranges::replace(shown, '"', '\'');
    const std::string hint = FieldSuggestion(message);
    if (!hint.empty() && shown.ends_with('.')) shown.pop_back();
    text = Format("line {}, column {}: {}{}", line + 1, column + 1, Escape(shown), hint);
  }

  std::string text;
};

// Text has no control characters but white space. In the binary form, every operator starts with
// one.
bool IsText(std::string_view bytes) {
  return std::ranges::none_of(bytes,
                              [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); });
}

std::string FromUtf16(std::string_view bytes) {
  std::string text(2 * bytes.size(), '\0');
  char *from = const_cast<char*>(bytes.data()), *to = text.data();
  size_t left = bytes.size(), room = text.size();
  const iconv_t converter = iconv_open("UTF-8", "UTF-16");
  DOPPIO_ENFORCE(reinterpret_cast<intptr_t>(converter) != -1, "it is UTF-16; save it as UTF-8");
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  DOPPIO_ENFORCE(left == 0, "it starts as UTF-16 text, but is cut off or damaged");
  text.resize(text.size() - room);
  return text;
}

// What earlier versions of Caffe2 wrote, in today's words. Lines and columns stay as they are.
std::string Respelled(std::string_view old_text) {
  constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
      {"device_type: CPU", "device_type: 0  "},
      {"device_type: CUDA", "device_type: 1   "},
      {"hip_gpu_id:", "device_id: "}};
  std::string text(old_text);
  for (const auto& [old, today] : kSpellings) {
    for (size_t at = 0; (at = text.find(old, at)) != text.npos;)
      text.replace(at, old.size(), today);
  }
  return text;
}

using Lines = std::vector<int>;

// Each returns what is wrong, or nothing.

std::string ParseText(std::string_view text, google::protobuf::Message& message, Lines* lines) {
  if (constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf"; text.starts_with(kByteOrderMark))
    text.remove_prefix(kByteOrderMark.size());
  std::string copy;
  // Where lines end in CR alone, the first comment would hide the rest.
  if (!text.contains('\n')) {
    std::ranges::replace(copy = text, '\r', '\n');
    text = copy;
  }
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(100);  // as in the binary form
  google::protobuf::TextFormat::ParseInfoTree places;
  if (lines) parser.WriteLocationsTo(&places);
  if (parser.ParseFromString(text, &message)) {
    const auto* ops = NetDef::descriptor()->FindFieldByNumber(NetDef::kOpFieldNumber);
    for (int op = 0; lines && op < message.GetReflection()->FieldSize(message, ops); ++op) {
      const auto place = places.GetFieldLocation(ops, op);
      lines->push_back(place.ok() ? place->full.start.line + 1 : 0);
    }
    // Operators that share a list in brackets have no places of their own.
    if (lines && std::ranges::contains(*lines, 0)) lines->clear();
    return "";
  }
  const std::string respelled = Respelled(text);
  if (respelled != text) return ParseText(respelled, message, lines);
  return error.text.empty() ? "it is not a NetDef" : error.text;
}

std::string Parse(std::string_view bytes, google::protobuf::Message& message,
                  Lines* lines = nullptr) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return ParseText(FromUtf16(bytes), message, lines);
  if (IsText(bytes)) return ParseText(bytes, message, lines);
  if (message.ParsePartialFromString(bytes)) return "";
  return Identify(bytes).kind == FileKind::kTextNet ? ParseText(bytes, message, lines)
                                                    : "it is cut off, or not a NetDef";
}

bool IsPlan(std::string_view bytes) {
  PlanDef plan;
  return Parse(bytes, plan).empty() &&
         std::ranges::any_of(plan.execution_step(), [](const ExecutionStep& step) {
           return step.network_size() + step.substep_size() > 0;
         });
}

// The others would come out as numbers, which no parser takes.
bool PrintKnownFields(NetDef net, std::string& text) {
  net.DiscardUnknownFields();
  return google::protobuf::TextFormat::PrintToString(net, &text);
}

void UpgradeDeviceOption(DeviceOption& option) {
  option.set_device_id(option.cuda_gpu_id());
  option.clear_cuda_gpu_id();
}

void ParseInto(std::string_view bytes, NetDef& net, Lines* lines) {
  DOPPIO_ENFORCE(bytes.size() <= std::numeric_limits<int>::max(),
                 "it is over 2 GiB, the limit of a NetDef");
  std::string problem = Parse(bytes, net, lines);
  // Other messages can parse as a NetDef in binary form.
  const auto untyped = std::ranges::find(net.op(), "", &OperatorDef::type);
  if (problem.empty() && untyped != net.op().end()) {
    problem = Format("op {} has no type; is it a NetDef?", untyped - net.op().begin());
  }
  const bool is_odd =
      !(net.op().empty() ? net.unknown_fields() : net.op(0).unknown_fields()).empty();
  if (problem.empty() && is_odd && Identify(bytes).kind == FileKind::kForeign)
    problem = "it is not a NetDef";
  DOPPIO_ENFORCE(problem.empty(), "{}",
                 IsPlan(bytes) ? "it is a PlanDef; Doppio runs nets, not plans" : problem);
  DOPPIO_ENFORCE(net.op_size() <= kMaxOperators, "it has {} operators, and the limit is {}",
                 net.op_size(), kMaxOperators);
}

}  // namespace

NetDef ParseNet(std::string_view bytes, Lines* lines) {
  if (lines) lines->clear();
  NetDef net;
  ReadOrIdentify(bytes, {FileKind::kTextNet, FileKind::kBinaryNet},
                 [&] { ParseInto(bytes, net, lines); });
  if (net.device_option().has_cuda_gpu_id()) UpgradeDeviceOption(*net.mutable_device_option());
  for (OperatorDef& op : *net.mutable_op()) {
    if (op.device_option().has_cuda_gpu_id()) UpgradeDeviceOption(*op.mutable_device_option());
  }
  return net;
}

NetDef ReadNet(const std::string& path, Lines* lines) {
  NetDef net;
  AboutFile(path, [&] { net = ParseNet(MappedFile(path).bytes, lines); });
  return net;
}

bool IsTextNetName(const std::string& path) {
  return path.ends_with(".pbtxt") || path.ends_with(".prototxt") || path.ends_with(".txt");
}

void WriteNet(const std::string& path, const NetDef& net) {
  AboutFile(path, [&] {
    std::string bytes;
    DOPPIO_ENFORCE(
        IsTextNetName(path) ? PrintKnownFields(net, bytes) : net.SerializePartialToString(&bytes),
        "the net is over 2 GiB, the limit of a NetDef");
    AtomicFile file(path);
    file.Write(bytes);
    file.Commit();
  });
}

}  // namespace doppio
