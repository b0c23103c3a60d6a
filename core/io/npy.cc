#include "doppio/core/io/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "doppio/utils/text.h"

namespace doppio {
namespace {

// NumPy's codes, in the order of DataType.
constexpr std::array<std::string_view, 13> kCodes = {"b1", "u1", "i1", "u2", "i2", "u4", "i4",
                                                     "u8", "i8", "f2", "",   "f4", "f8"};

// The header is a Python dict literal. Returns what follows the key and its colon.
std::string_view After(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t value = header.find_first_not_of(": ", colon);
  DOPPIO_ENFORCE(value != header.npos, "its header has no {}", key);
  return header.substr(value);
}

Dims ParseShape(std::string_view text) {
  DOPPIO_ENFORCE(text.starts_with('(') && text.contains(')'), "its shape is not a tuple");
  Dims shape;
  for (std::string& item : Split(text.substr(1, text.find(')') - 1), ',')) {
    std::erase_if(item, [](char c) { return c == ' ' || c == 'L'; });  // Python 2 wrote 3L
    if (item.empty()) continue;
    int64_t size = 0;
    const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), size);
    DOPPIO_ENFORCE(error == std::errc() && end == item.data() + item.size(),
                   "its shape has the size {}", Quote(item.substr(0, 40)));
    DOPPIO_ENFORCE(shape.size() < kMaxRank, "it has more than {} dimensions, the limit", kMaxRank);
    shape.push_back(size);
  }
  return shape;
}

struct Header {
  explicit Header(std::string_view text) {
    std::string_view code = After(text, "descr");
    DOPPIO_ENFORCE(!code.starts_with('['), "it holds records, not numbers");
    code = code.substr(1, code.find(code[0], 1) - 1);
    big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    DOPPIO_ENFORCE(code != "O", "it holds pickled Python objects, not numbers");
    const auto* found = std::ranges::find(kCodes, code);
    DOPPIO_ENFORCE(!code.empty() && found != kCodes.end(),
                   "its type {} is not a bool, an integer or a float", Quote(code.substr(0, 40)));
    dtype = static_cast<DataType>(found - kCodes.begin());
    shape = ParseShape(After(text, "shape"));
    const std::string_view order = After(text, "fortran_order");
    fortran_order = order.starts_with("True");
    DOPPIO_ENFORCE(fortran_order || order.starts_with("False"),
                   "its fortran_order is neither True nor False");
  }

  Dims shape;
  bool fortran_order = false;
  bool big_endian = false;
  DataType dtype = DataType::kFloat;
};

}  // namespace

Tensor ReadNpy(int64_t size, FunctionRef<void(char*, int64_t)> read) {
  const auto take = [&](int64_t count) {
    DOPPIO_ENFORCE(count <= size && count <= (1 << 20), "it is cut off, or not an .npy array");
    std::string bytes(count, '\0');
    read(bytes.data(), count);
    size -= count;
    return bytes;
  };
  const std::string start = take(kNpyMagic.size() + 2);
  DOPPIO_ENFORCE(start.starts_with(kNpyMagic), "it is not an .npy array");
  const int version = static_cast<unsigned char>(start[kNpyMagic.size()]);
  DOPPIO_ENFORCE(version >= 1 && version <= 3, "its .npy version is {}, not 1 to 3", version);
  uint32_t header_size = 0;
  std::ranges::copy(take(version == 1 ? 2 : 4), reinterpret_cast<char*>(&header_size));
  Header header(take(header_size));

  const int64_t width = SizeOf(header.dtype), bytes = Product(header.shape) * width;
  DOPPIO_ENFORCE(bytes <= size, "it is cut off: {} {} needs {} bytes, and there are {}",
                 header.dtype, header.shape, bytes, size);
  if (header.fortran_order) std::ranges::reverse(header.shape);
  Tensor tensor(header.dtype, header.shape);
  char* data = static_cast<char*>(tensor.raw_mutable_data());
  read(data, bytes);
  for (int64_t i = 0; header.big_endian && i < bytes; i += width) {
    std::reverse(data + i, data + i + width);
  }
  if (header.dtype == DataType::kBool) {
    std::transform(data, data + bytes, data, [](char byte) { return byte != 0; });
  }
  if (!header.fortran_order) return tensor;
  Dims reversed;
  for (int d = tensor.rank() - 1; d >= 0; --d) reversed.push_back(d);
  return tensor.Permute(reversed).Contiguous();
}

NpyImage::NpyImage(const Tensor& tensor) : values(tensor.To(Device::Cpu()).Contiguous()) {
  if (values.dtype() == DataType::kBFloat16) values = values.To(DataType::kFloat);
  std::string shape;
  for (const int64_t size : values.shape()) shape += Format("{}, ", size);
  std::string dict = Format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                            values.element_size() == 1 ? '|' : '<',
                            kCodes[static_cast<int>(values.dtype())], shape);
  constexpr size_t kPrefix = kNpyMagic.size() + 4, kAlignment = 64;
  dict.resize(RoundUp(kPrefix + dict.size() + 1, kAlignment) - kPrefix - 1, ' ');
  dict += '\n';
  header = std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(dict.size() & 255) +
           static_cast<char>(dict.size() >> 8) + dict;
}

}  // namespace doppio
