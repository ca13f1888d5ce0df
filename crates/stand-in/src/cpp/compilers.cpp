// NVRTC and hiprtc, which here compile with g++ for the host. An image names a shared library that
// lies beside this one.

#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <string>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#define __HIP_PLATFORM_AMD__
#include <hip/hiprtc.h>
#include <nvrtc.h>

#include "ledger.h"

namespace {

struct Program {
  std::string source, log, target, image;
};

// Undefined behaviour in the source would differ on a GPU, so it traps here.
constexpr const char *FLAGS[] = {
    "-std=c++20", "-w", "-shared", "-fPIC", "-pipe", "-fno-gnu-unique", "-fno-exceptions", "-ffp-contract=off",
    "-fsanitize=undefined", "-fsanitize=float-cast-overflow", "-fno-sanitize=vptr,null,alignment,pointer-overflow",
    "-fsanitize-undefined-trap-on-error", "-Wl,-Bsymbolic", "-nostdlib"};

std::string folder() {
  Dl_info self;
  dladdr((void *)folder, &self);
  return {self.dli_fname, strrchr(self.dli_fname, '/')};
}

// The source, and a line for each function that is `extern "C"`.
std::string with_entries(const std::string &source) {
  std::string text = source + "\n";
  for (size_t at = 0; (at = source.find("extern \"C\"", at)) != source.npos;) {
    at = source.find(" void ", at) + 6;
    if (source.compare(at, 17, "__launch_bounds__") == 0) at = source.find(") ", at) + 2;
    text += "STAND_IN_ENTRY(" + source.substr(at, source.find('(', at) - at) + ")\n";
  }
  return text;
}

bool run_compiler(Program &program, const std::string &library) {
  std::string own = library + "." + std::to_string(gettid());
  std::string source = own + ".cpp", log = own + ".log", prelude = folder() + "/prelude.h";
  FILE *file = fopen(source.c_str(), "w");
  require(file, "the source cannot be written");
  fputs(with_entries(program.source).c_str(), file);
  fclose(file);

  std::vector<const char *> command{"g++", "-include", prelude.c_str(), source.c_str(), "-o", own.c_str(), "-lm"};
  command.insert(command.end(), std::begin(FLAGS), std::end(FLAGS));
  command.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child;
  int status;
  require(posix_spawnp(&child, "g++", &actions, nullptr, (char **)command.data(), environ) == 0 &&
          waitpid(child, &status, 0) == child, "g++ cannot be run");
  posix_spawn_file_actions_destroy(&actions);

  file = fopen(log.c_str(), "r");
  for (int letter; (letter = fgetc(file)) != EOF;) program.log += char(letter);
  fclose(file);
  unlink(log.c_str());
  unlink(source.c_str());
  return status == 0 && rename(own.c_str(), library.c_str()) == 0;
}

// Generated source must come with the option that keeps its rounding, and a user's must not.
bool compile(void *handle, int count, const char *const *options, std::string target, std::string exact) {
  auto &program = *(Program *)handle;
  bool is_exact = false;
  for (std::string option : std::vector(options, options + count)) {
    if (option.starts_with(target)) program.target = option.substr(target.size());
    is_exact |= option == exact;
  }
  require(!program.target.empty(), "no architecture is named");
  require(is_exact == (program.source.find("u64 *report") != std::string::npos), "the rounding is wrong");
  std::string library = folder() + "/kernels/" + std::to_string(std::hash<std::string>()(program.source));
  program.image = "stand-in\n" + program.target + "\n" + library + "\n";
  return access(library.c_str(), F_OK) == 0 || run_compiler(program, library);
}

template <class Handle> void create(Handle *program, const char *source) {
  *program = Handle(new Program{source});
  count("compiled program", 1);
}

template <class Handle> void destroy(Handle *program) {
  delete (Program *)*program;
  *program = nullptr;
  count("compiled program", -1);
}

const std::string &log_of(void *program) { return ((Program *)program)->log; }
const std::string &image_of(void *program) { return ((Program *)program)->image; }

const std::string &cubin_of(void *program) {
  require(((Program *)program)->target.starts_with("sm_"), "a virtual architecture has no cubin");
  return image_of(program);
}

void copy_out(const std::string &text, char *to, bool with_nul) { memcpy(to, text.c_str(), text.size() + with_nul); }

constexpr int CAPABILITIES[] = {75, 80, 90, 100};

}  // namespace

#define THEN(...) { if (enter(__func__) != Failure::None) return FAILED; __VA_ARGS__; return {}; }
#define ANYWAY(...) { __VA_ARGS__; THEN() }

extern "C" {

#define FAILED NVRTC_ERROR_INTERNAL_ERROR
nvrtcResult nvrtcVersion(int *major, int *minor) THEN(*major = 13; *minor = 5)
nvrtcResult nvrtcGetNumSupportedArchs(int *count) THEN(*count = std::size(CAPABILITIES))
nvrtcResult nvrtcGetSupportedArchs(int *all) THEN(memcpy(all, CAPABILITIES, sizeof CAPABILITIES))
nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int, const char *const *,
                               const char *const *) THEN(create(program, source))
nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) ANYWAY(destroy(program))
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options)
  THEN(if (!compile(program, count, options, "--gpu-architecture=", "--fmad=false")) return NVRTC_ERROR_COMPILATION)
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) THEN(*size = log_of(program).size() + 1)
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *to) THEN(copy_out(log_of(program), to, true))
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size) THEN(*size = image_of(program).size() + 1)
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *to) THEN(copy_out(image_of(program), to, true))
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) THEN(*size = cubin_of(program).size())
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *to) THEN(copy_out(cubin_of(program), to, false))

#undef FAILED
#define FAILED HIPRTC_ERROR_INTERNAL_ERROR
hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *, int, const char **,
                                 const char **) THEN(create(program, source))
hiprtcResult hiprtcDestroyProgram(hiprtcProgram *program) ANYWAY(destroy(program))
hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, const char **options)
  THEN(if (!compile(program, count, options, "--offload-arch=", "-ffp-contract=off")) return HIPRTC_ERROR_COMPILATION)
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *size) THEN(*size = log_of(program).size())
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *to) THEN(copy_out(log_of(program), to, true))
hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *size) THEN(*size = image_of(program).size())
hiprtcResult hiprtcGetCode(hiprtcProgram program, char *to) THEN(copy_out(image_of(program), to, false))

// comgr knows every architecture.
int amd_comgr_get_isa_metadata(const char *, unsigned long *) { return 0; }
int amd_comgr_destroy_metadata(unsigned long) { return 0; }
}
