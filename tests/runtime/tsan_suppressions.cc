// Boost.Lockfree reads a node that may have been freed to its own list, and then discards what it
// read if a tag shows that it was. ThreadSanitizer sees only the race.
// NOLINTNEXTLINE(readability-identifier-naming): the sanitizer looks for this name.
extern "C" const char* __tsan_default_suppressions() { return "race:boost::lockfree::\n"; }
