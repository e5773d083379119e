// Runs an exported torchff model with no Python. docs/interop.md says how to build it.
//
//   host MODEL LIBRARY... < frames
//
// A frame is the number of atoms, the nine numbers of the box, then x, y and z of each atom, in nm.
// For each frame this prints one line: the energy, then the forces, in kJ/mol and kJ/mol/nm.

#define AT_PER_OPERATOR_HEADERS  // it only shortens the compilation

#include <ATen/ops/empty.h>
#include <dlfcn.h>
#include <torch/csrc/jit/serialization/import.h>

#include <iostream>
#include <stdexcept>

static at::Tensor read_vectors(int64_t count) {
  at::Tensor vectors = at::empty({count, 3}, at::kDouble);
  double* values = vectors.data_ptr<double>();
  for (int64_t i = 0; i < 3 * count; ++i) std::cin >> values[i];
  if (!std::cin) throw std::runtime_error("a frame ends early, or holds something but numbers");
  return vectors;
}

static void run(const char* model_path, const std::vector<const char*>& libraries) {
  // Loading a library registers its operators, which the model refers to by name.
  for (const char* library : libraries) {
    if (!dlopen(library, RTLD_NOW)) throw std::runtime_error(dlerror());
  }
  torch::jit::Module model = torch::jit::load(model_path);

  std::cout.precision(17);
  for (int64_t atoms; std::cin >> atoms;) {
    const at::Tensor box = read_vectors(3), coords = read_vectors(atoms);
    const auto results = model.forward({coords, box}).toTuple();
    const at::Tensor energy = results->elements()[0].toTensor();
    const at::Tensor forces = results->elements()[1].toTensor().contiguous();

    std::cout << energy.item<double>();
    for (int64_t i = 0; i < forces.numel(); ++i) std::cout << ' ' << forces.data_ptr<double>()[i];
    std::cout << std::endl;
  }
  if (!std::cin.eof()) throw std::runtime_error("a frame must begin with its number of atoms");
}

int main(int argc, char** argv) {
  try {
    if (argc < 3) throw std::runtime_error("usage: host MODEL LIBRARY... < frames");
    run(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "host: " << error.what() << '\n';
    return 1;
  }
}
