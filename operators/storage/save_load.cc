// Save and Load. A net may come from anywhere, so both keep to the folder that the user allows.

#include <algorithm>
#include <filesystem>

#include "doppio/core/io/minidb.h"
#include "doppio/core/registry.h"
#include "doppio/core/workspace.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

namespace fs = std::filesystem;

// The file that `db` names, with links resolved.
std::string Resolve(const std::string& db, const NetState& net) {
  fs::path folder, path;
  AboutFile(net.db_folder, [&] { folder = fs::canonical(net.db_folder); });
  AboutFile(db, [&] { path = fs::weakly_canonical(folder / db); });
  DOPPIO_ENFORCE(!db.contains('\0') && std::ranges::mismatch(folder, path).in1 == folder.end(),
                 "the file {} is outside {}, the folder that Save and Load may use", Quote(db),
                 Quote(folder.string()));
  return path;
}

void RequireMiniDb(const Arguments& args) {
  DOPPIO_ENFORCE(args.String("db_type") == "minidb",
                 "the db_type is {}, and only minidb is supported", Quote(args.String("db_type")));
}

// As in Caffe2, all up to the end of the prefix goes, wherever it starts.
std::string Stripped(const std::string& name, const Arguments& args) {
  const std::string& prefix = args.String("strip_prefix");
  const size_t at = name.find(prefix);
  return at == name.npos ? name : name.substr(at + prefix.size());
}

class SaveOp final : public Operator<CPUContext> {
 public:
  explicit SaveOp(const Arguments& args) : args_(args) { RequireMiniDb(args); }

  void Run(const Operands& io, CPUContext& context) override {
    const std::span<const std::string> overrides = args_.Strings("blob_name_overrides");
    NamedTensors tensors;
    for (int i = 0; i < io.num_inputs(); ++i) {
      tensors.emplace_back(overrides.empty() ? Stripped(io.input_name(i), args_) : overrides[i],
                           io.input(i));
    }
    const std::string path = Resolve(args_.String("db"), context.net());
    AboutFile(args_.String("db"), [&] {
      if (fs::exists(path)) {
        DOPPIO_ENFORCE(IsMiniDb(MappedFile(path)),
                       "it exists and is not a minidb, so Save leaves it alone");
      }
      AtomicFile file(path);
      WriteMiniDb(file, tensors,
                  args_.Int("chunk_size") ? args_.Int("chunk_size") : kDefaultChunkSize);
      file.Commit();
    });
  }

 private:
  const Arguments& args_;
};

class LoadOp final : public Operator<CPUContext> {
 public:
  explicit LoadOp(const Arguments& args) : args_(args) {
    RequireMiniDb(args);
    DOPPIO_ENFORCE(args.Has("db") != args.Has("dbs"),
                   "it needs one of the arguments \"db\" and \"dbs\"");
  }

  // Nothing is changed until all has been read.
  void Run(const Operands& io, CPUContext& context) override {
    const std::span<const std::string> sources = args_.Strings("source_blob_names");
    std::map<std::string, int> output_of;
    for (int i = 0; i < io.num_outputs(); ++i) {
      const std::string& name = sources.empty() ? io.output_name(i) : sources[i];
      DOPPIO_ENFORCE(output_of.emplace(name, i).second, "{} is the source of two outputs",
                     Quote(name));
    }
    std::map<std::string, Tensor> found;
    for (const std::string& db : args_.Strings(args_.Has("db") ? "db" : "dbs")) {
      const std::string path = Resolve(db, context.net());
      AboutFile(db, [&] {
        const MiniDb file((MappedFile(path)));
        for (const std::string& key : file.names()) {
          const std::string name = args_.String("add_prefix") + Stripped(key, args_);
          if (!args_.Bool("load_all") && !output_of.contains(name)) continue;
          DOPPIO_ENFORCE(found.emplace(name, file.Read(key)).second, "{} is loaded twice",
                         Quote(name));
        }
      });
    }
    for (const auto& [name, output] : output_of) {
      DOPPIO_ENFORCE(found.contains(name), "there is no blob {} to load", Quote(name));
      DOPPIO_ENFORCE(found[name].defined(), "{} is not a tensor of numbers", Quote(name));
    }
    for (auto& [name, tensor] : found) {
      if (output_of.contains(name)) {
        io.output(output_of[name]) = std::move(tensor);
      } else if (tensor.defined()) {
        context.net().workspace->Feed(name, std::move(tensor));
      }
    }
  }

 private:
  const Arguments& args_;
};

void RequireOneNameEach(ShapeContext& c, const char* arg, int count) {
  const int64_t names = c.args().Strings(arg).size();
  DOPPIO_ENFORCE(names == 0 || names == count, "the argument \"{}\" has {} names for {} blobs", arg,
                 names, count);
}

Schema& WithFileArgs(Schema& schema) {
  return schema.StringArg("db_type", "minidb", "The format; minidb is the only one.")
      .BoolArg("absolute_path", false, "Has no effect: a path that starts with / is absolute.")
      .StringArg("strip_prefix", "", "Is removed from each name, with all that comes before it.")
      .HostOnly()
      .HasEffect()
      .NoGradient();
}

const Registration kRegistration([](Registry& registry) {
  WithFileArgs(registry.Define<SaveOp>("Save"))
      .Doc(
          "Writes tensors to a minidb that Caffe2 can load. The file is replaced whole or not at "
          "all, must be inside the allowed folder, and if it exists must be a minidb.")
      .OptionalInput("tensor", "What to save, under its blob's name.", Residence::kAnywhere)
      .RepeatInputs()
      .RequiredArg("db", ArgType::kString, "The file, from the allowed folder.")
      .OptionalArg("blob_name_overrides", ArgType::kStrings, "Other names to save them under.")
      .IntArg("chunk_size", 0, "The elements in a record: 0 for a million, -1 for all.")
      .UnsupportedArg("options", "Chunk sizes and bfloat16 for each blob.")
      .Shapes(
          [](ShapeContext& c) { RequireOneNameEach(c, "blob_name_overrides", c.num_inputs()); });

  WithFileArgs(registry.Define<LoadOp>("Load"))
      .Doc("Reads tensors from minidb files inside the allowed folder.")
      .OptionalOutput("tensor", "The one that was saved under its blob's name.")
      .RepeatOutputs()
      .OptionalArg("db", ArgType::kString, "The file, from the allowed folder.")
      .OptionalArg("dbs", ArgType::kStrings, "Several files.")
      .BoolArg("load_all", false, "Also makes a blob of every other tensor, for later nets.")
      .OptionalArg("source_blob_names", ArgType::kStrings, "The saved name of each output.")
      .StringArg("add_prefix", "", "Is put in front of each saved name.")
      .BoolArg("keep_device", false, "Has no effect: tensors move to where they are used.")
      .UnsupportedArg("allow_incomplete", "Leaves missing outputs without a value.", 0)
      .Shapes([](ShapeContext& c) {
        RequireOneNameEach(c, "source_blob_names", c.num_outputs());
        for (int i = 0; i < c.num_outputs(); ++i) c.SetOutputSizedByRun(i, DataType::kFloat);
      });
});

}  // namespace
}  // namespace doppio
