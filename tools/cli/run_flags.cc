#include "run_flags.h"

namespace sluice::cli {
namespace {

void add_csv_flags(CLI::App& app, FeedFlags& flags) {
  const std::string group = "CSV feeds (what is not set is worked out from the file)";
  CsvOptions& csv = flags.csv;
  add_bindings(app, "--csv-columns", "NAME=A,B", "The columns that a feed takes", flags.columns)
      ->group(group);
  add_bindings(app, "--csv-positions", "NAME=0,1",
               "The columns by position: the first is 0, the last -1", flags.positions)
      ->group(group);
  add_bindings(app, "--csv-drop-positions", "NAME=-1",
               "The columns that a feed leaves out, by position", flags.drop_positions)
      ->group(group);
  auto add_choice = [&](const char* name, const char* help, std::optional<bool>& option) {
    add_value(app, name, "yes|no", help, [&option](const std::string& text) {
      option = one_of<bool>(text, {{"yes", true}, {"no", false}});
    })->group(group);
  };
  add_choice("--csv-header", "Whether the table begins with column names", csv.header);
  add_choice("--csv-quotes", "Whether quotes enclose cells, or are plain text", csv.quotes);
  add_choice("--csv-aligned", "Whether runs of spaces separate the columns", csv.aligned);
  add_value(app, "--csv-separator", "CHAR|tab", "The character between cells",
            [&csv](const std::string& text) {
              const bool is_tab = text == "tab" || text == "\\t";
              if (!is_tab && text.size() != 1) bad_value("one character, or tab");
              csv.separator = is_tab ? '\t' : text[0];
            })
      ->group(group);
  add_value(app, "--csv-decimal", ".|,", "The decimal mark", [&csv](const std::string& text) {
    if (text != "." && text != ",") bad_value("a point or a comma");
    csv.decimal = text[0];
  })->group(group);
  add_value(app, "--csv-skip-lines", "N", "Lines to skip before the table",
            [&csv](const std::string& text) {
              csv.skip_lines = number_in<int64_t>(text, 0, "a whole number");
            })
      ->group(group);
  app.add_flag_callback(
         "--csv-missing-as-nan", [&csv] { csv.missing_as_nan = true; },
         "Read an empty cell, or one such as NA, as NaN")
      ->group(group);
}

void add_debugging_flags(CLI::App& app, RunFlags& flags) {
  RunOptions& run = flags.run;
  const std::string group = "Debugging (SIGQUIT, or Ctrl-\\, says where each block is)";
  app.add_flag_callback(
         "--stats", [&run] { run.stats = true; },
         "Say where the time went, and name the bottleneck")
      ->group(group);
  add_value(app, "--trace", "FILE", "Write Chrome trace JSON, which Perfetto opens",
            [&run](const std::string& text) { run.trace = not_empty(text, "a file"); })
      ->group(group);
  add_value(app, "--replay", "TOKEN", "Repeat a schedule that `sluice explore` found",
            [&run](const std::string& text) { run.replay = not_empty(text, "a token"); })
      ->group(group);
  app.add_flag_callback(
         "--no-optimize", [&flags] { flags.executor.optimize = false; },
         "Run each op as it is written, without the optimizer")
      ->group(group);
  app.add_flag_callback(
         "--no-native-code", [&flags] { flags.executor.native_code = false; },
         "Interpret the blocks instead of compiling them to native code")
      ->group(group);
}

void add_checkpoint_flags(CLI::App& app, CheckpointOptions& checkpoint) {
  const std::string group = "Checkpoints";
  CLI::Option* folder =
      add_value(app, "--checkpoint", "DIR", "Save a snapshot here on SIGTERM or Ctrl-C",
                [&checkpoint](const std::string& text) {
                  checkpoint.folder = not_empty(text, "a folder");
                })
          ->group(group);
  add_seconds(app, "--checkpoint-every", "Also save a snapshot this often", checkpoint.every)
      ->needs(folder)
      ->group(group);
  app.add_flag_callback(
         "--resume", [&checkpoint] { checkpoint.resume = true; },
         "Resume from the newest snapshot, if there is one")
      ->needs(folder)
      ->group(group);
}

}  // namespace

void add_feed_flags(CLI::App& app, FeedFlags& flags) {
  add_bindings(app, "--feed", "NAME=VALUE|NAME=@FILE",
               "Give a param, or its dotted group, a value: 3, text, [1, 2], or a .npy,\n"
               ".npz, .safetensors, CSV, IDX or image file",
               flags.feeds);
  app.add_flag_callback(
      "--upright", [&flags] { flags.upright = true; },
      "Turn each image that is fed as its EXIF orientation says");
  add_csv_flags(app, flags);
}

void add_run_flags(CLI::App& app, RunFlags& flags) {
  add_program_flags(app, flags.program);
  add_feed_flags(app, flags.inputs);
  add_bindings(app, "--fetch", "NAME=FILE",
               "Save a result, or its dotted group, as .npy, .npz, .safetensors, .csv or .tsv",
               flags.fetches);
  add_entry(app, flags.run.entry);
  add_value(app, "--workers", "N", "Threads that run blocks (default: the usable cores)",
            [&flags](const std::string& text) {
              flags.executor.workers = number_in(text, 1, "a whole number from 1");
            });
  add_seed(app, flags.run.seed, "0");
  add_seconds(app, "--timeout", "Stop the run after this long", flags.run.timeout);
  add_memory_limit(app, flags.executor.memory_limit);
  app.add_flag_callback(
      "--mixed-precision", [&flags] { flags.executor.mixed_precision = true; },
      "Multiply matrices in BFLOAT16, where the processor can");
  app.add_flag_callback(
      "--json", [&flags] { flags.json = true; },
      "Write the results in full, as JSON; print lines go to standard error");
  add_debugging_flags(app, flags);
  add_checkpoint_flags(app, flags.run.checkpoint);
}

}  // namespace sluice::cli
