#include "doppio/core/io/file_kind.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "doppio/core/io/npy.h"
#include "doppio/core/io/safetensors.h"
#include "doppio/utils/error.h"

namespace doppio {
namespace {

namespace io = google::protobuf::io;
using enum FileKind;
using namespace std::string_view_literals;

constexpr size_t kHeadBytes = 1 << 16;

constexpr Identity kPickle = {
    kForeign, "a Python pickle, which Doppio does not read; save arrays with numpy.savez"};
constexpr Identity kCaffe = {kForeign, "a Caffe 1 model, and Doppio runs Caffe2 nets"};
constexpr Identity kWebPage = {kForeign, "a web page, perhaps downloaded in place of the file"};
constexpr std::string_view kNet = "a net; give it as NET, or with --init_net";

constexpr std::pair<std::string_view, Identity> kByStart[] = {
    {"version https://git-lfs", {kForeign, "a Git LFS pointer; `git lfs pull` fetches the file"}},
    {kNpyMagic, {kNpy, "an .npy array; give it with --input=NAME --input_file"}},
    {"PK\3\4", {kZip, "an .npz or zip archive; give it with --weights or --input_file alone"}},
    {"\x1f\x8b", {kForeign, "compressed with gzip; unpack it first"}},
    {"\x89HDF", {kForeign, "an HDF5 file, which Doppio does not read"}},
    {"\x80\x02", kPickle},
    {"\x80\x03", kPickle},
    {"\x80\x04", kPickle},
    {"\x80\x05", kPickle},
    {"cnumpy.", kPickle},
};

// The first fields of a binary message, by number.
struct Outline {
  explicit Outline(std::string_view bytes) {
    constexpr int kMostFields = 1000, kVarint = 0, kLengthDelimited = 2;
    for (int i = 0; i < kMostFields && !bytes.empty(); ++i) {
      io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                  std::min(bytes.size(), kHeadBytes));
      const uint32_t tag = stream.ReadTag(), type = tag & 7, number = tag >> 3;
      uint64_t value = 0;
      if (number == 0 || (type != kVarint && type != kLengthDelimited) ||
          !stream.ReadVarint64(&value)) {
        return;
      }
      bytes.remove_prefix(stream.CurrentPosition());
      if (type == kVarint) {
        integers.insert(number);
      } else {
        strings.emplace(number, bytes.substr(0, value));
        bytes.remove_prefix(std::min(value, bytes.size()));
      }
    }
  }

  std::set<int> integers;
  std::map<int, std::string_view> strings;
};

Identity IdentifyBinaryMessage(std::string_view bytes) {
  const Outline top(bytes);
  // ir_version and graph. A TensorProto has an integer at 2 too.
  if (top.integers.contains(1) && top.strings.contains(7) && !top.integers.contains(2))
    return {kForeign, "an ONNX model, and Doppio runs Caffe2 nets"};
  if (top.strings.contains(100) && Outline(top.strings.at(100)).strings.contains(2)) return kCaffe;
  if (!top.strings.contains(2)) return {};
  // An operator has its type at 4. Caffe's older layers have a name there, and a number at 5.
  const Outline first(top.strings.at(2));
  if (!first.strings.contains(4)) return {};
  return first.integers.contains(5) ? kCaffe : Identity{kBinaryNet, kNet};
}

Identity IdentifyText(std::string_view head) {
  struct : io::ErrorCollector {
    void RecordError(int, int, absl::string_view) override {}
  } ignored;
  io::ArrayInputStream stream(head.data(), head.size());
  io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(io::Tokenizer::SH_COMMENT_STYLE);
  for (std::string last; tokens.Next();) {
    const std::string& token = tokens.current().text;
    if (token == "DOCTYPE" || (last == "<" && token == "html")) return kWebPage;
    if (token == "{" && last == "op") return {kTextNet, kNet};
    if (token == "{" && (last == "layer" || last == "layers")) return kCaffe;
    if (token == "{") break;
    if (token != ":") last = token;
  }
  return {};
}

// A short key, and then a BlobProto that starts with the same name.
bool StartsLikeMiniDb(std::string_view head) {
  return head.size() > 10 && head[0] != 0 && head.substr(1, 3) == "\0\0\0"sv &&
         head.substr(std::min<size_t>(8 + static_cast<uint8_t>(head[0]), head.size()))
             .starts_with('\n');
}

}  // namespace

Identity Identify(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, kHeadBytes);
  if (bytes.empty()) return {kForeign, "empty"};
  if (head.starts_with("PK") && head.substr(0, 512).contains("/data.pkl"))
    return {kForeign, "a PyTorch pickle; save the tensors with safetensors or numpy.savez"};
  for (const auto& [start, identity] : kByStart) {
    if (head.starts_with(start)) return identity;
  }
  if (IsSafetensors(head))
    return {kSafetensors, "a safetensors file; give it with --weights or --input_file alone"};
  if (StartsLikeMiniDb(head))
    return {kMiniDb, "a minidb; give it with --weights or --input_file alone"};
  // Text can pass for fields with random numbers, so it comes first.
  const Identity text = IdentifyText(head);
  return text.kind != kUnknown ? text : IdentifyBinaryMessage(bytes);
}

void ReadOrIdentify(std::string_view bytes, std::initializer_list<FileKind> readable,
                    FunctionRef<void()> read) {
  try {
    read();
  } catch (const Error&) {
    const Identity identity = Identify(bytes);
    if (identity.kind == kUnknown || std::ranges::contains(readable, identity.kind)) throw;
    Fail("it is {}", identity.description);
  }
}

}  // namespace doppio
