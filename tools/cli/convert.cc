// Between the forms of a net, between tensor files, and between tensors and an init net.

#include <cstdio>
#include <filesystem>

#include "doppio/core/io/file_kind.h"
#include "doppio/core/io/minidb.h"
#include "doppio/core/io/net_file.h"
#include "doppio/core/net_writer.h"
#include "doppio/proto/containers.pb.h"
#include "doppio/utils/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/init_net.h"
#include "tools/cli/setup.h"

namespace doppio::cli {
namespace {

// Where Caffe2's predictor exporter keeps the nets in a minidb.
constexpr const char* kMetaNetDef = "!!META_NET_DEF";

bool IsNetName(const std::string& path) { return path.ends_with(".pb") || IsTextNetName(path); }

// Text names fields, so it has no way to hold one whose name is not known.
void RefuseUnknownFields(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const google::protobuf::UnknownFieldSet& unknown = reflection.GetUnknownFields(message);
  DOPPIO_ENFORCE(unknown.empty(),
                 "a {} has field number {}, which is not Caffe2's, and text would lose it",
                 std::string(message.GetDescriptor()->name()), unknown.field(0).number());
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (!field->message_type()) continue;
    if (!field->is_repeated()) RefuseUnknownFields(reflection.GetMessage(message, field));
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      RefuseUnknownFields(reflection.GetRepeatedMessage(message, field, i));
  }
}

NetDef PredictNetOf(const MiniDb& db) {
  MetaNetDef meta;
  DOPPIO_ENFORCE(meta.ParsePartialFromString(db.ReadString(kMetaNetDef)),
                 "its description of the nets is damaged");
  const auto found = std::ranges::find(meta.nets(), "PREDICT_NET_TYPE", &MetaNetDef::Net::key);
  DOPPIO_ENFORCE(found != meta.nets().end(), "it describes no predict net");
  NetDef net = ParseNet(found->value());
  const auto outputs =
      std::ranges::find(meta.blobs(), "OUTPUTS_BLOB_TYPE", &MetaNetDef::Blobs::key);
  if (outputs != meta.blobs().end() && !outputs->value().empty())
    *net.mutable_external_output() = outputs->value();
  return net;
}

// What a file holds: a net, tensors, or for an exported predictor both.
struct Contents {
  explicit Contents(const std::string& file) {
    FileKind kind = {};
    AboutFile(file, [&] { kind = Identify(MappedFile(file).bytes).kind; });
    if (kind == FileKind::kNpy) {
      tensors = {{std::filesystem::path(file).stem(), ReadTensor(file)}};
    } else if (kind == FileKind::kMiniDb) {
      AboutFile(file, [&] { ReadMiniDb(file); });
    } else if (kind == FileKind::kZip || kind == FileKind::kSafetensors ||
               (!IsNetName(file) && IsTensorFileName(file))) {
      tensors = ReadTensors(file);
    } else {
      net = ReadNet(file);
    }
  }

  void ReadMiniDb(const std::string& file) {
    const MiniDb db{MappedFile(file)};
    tensors.emplace();
    for (const std::string& name : db.names()) {
      if (name == kMetaNetDef) {
        net = PredictNetOf(db);
      } else if (Tensor tensor = db.Read(name); tensor.defined()) {
        tensors->emplace_back(name, std::move(tensor));
      } else {
        fmt::print(stderr, "doppio: warning: {} is not a tensor of numbers, and is left out\n",
                   Quote(name));
      }
    }
  }

  std::optional<NetDef> net;
  std::optional<NamedTensors> tensors;
};

void Write(const std::string& file, const NamedTensors& tensors) {
  if (!IsNetName(file)) return WriteTensors(file, tensors);
  NetDef init;
  AboutFile(file, [&] { init = InitNetOf(tensors); });
  WriteNet(file, init);
}

}  // namespace

void Convert(const std::string& in, const std::string& out) {
  DOPPIO_ENFORCE(!in.empty() && !out.empty(), "convert takes two files: doppio convert IN OUT");
  for (const std::string& file : {out, FLAGS_output_file}) {
    DOPPIO_ENFORCE(file.empty() || IsNetName(file) || IsTensorFileName(file),
                   "{}: its extension must be .pb or .pbtxt for a net, or .npz, .safetensors, "
                   ".minidb or .npy",
                   Escape(file));
  }
  RequireDestinations({out}, {in});
  const Contents contents(in);
  const bool is_predictor = contents.net && contents.tensors && IsNetName(out);
  DOPPIO_ENFORCE(is_predictor || FLAGS_output_file.empty(),
                 "--output_file is for the weights of an exported predictor that becomes a net");

  if (contents.net && IsNetName(out)) {
    if (IsTextNetName(out)) AboutFile(in, [&] { RefuseUnknownFields(*contents.net); });
    const std::string weights = FLAGS_output_file.empty() ? InitNetBeside(out) : FLAGS_output_file;
    if (is_predictor) {
      RequireDestinations({out, weights}, {in});
      Write(weights, *contents.tensors);
    }
    WriteNet(out, *contents.net);
    if (is_predictor) {
      fmt::print("Wrote {}, and {} to be its {}.\n", Escape(out), Escape(weights),
                 IsNetName(weights) ? "--init_net" : "--weights");
    }
  } else if (contents.tensors) {
    Write(out, *contents.tensors);
  } else {
    NetOptions options = OptionsFromFlags();
    options.device = Device::Cpu();
    NamedTensors tensors;
    AboutFile(in, [&] {
      const Names inputs = InputsOf(*contents.net);
      DOPPIO_ENFORCE(inputs.empty(), "only an init net becomes tensors, and this one reads {}",
                     Quote(inputs[0]));
      tensors = TensorsOf(*contents.net, options);
    });
    WriteTensors(out, tensors);
  }
}

}  // namespace doppio::cli
