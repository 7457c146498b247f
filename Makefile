# `demo` and `test` need only Rust and make. ARGS passes flags on, as in: make bench ARGS='--entries 1000000'

CARGO ?= cargo
ARGS ?=

# PEERS=1 adds RocksDB and fjall, and `PEERS=` leaves them out. RocksDB needs libclang, and is compiled from C++ unless
# ROCKSDB_LIB_DIR names a prebuilt one.
bench bench-checkpoint bench-budget bench-state bench-import: PEERS ?= 1
peers = $(if $(filter-out 0,$(PEERS)),--features peers)

.PHONY: demo test test-s3 simulate stress kills lint lint-s3 lint-benches lint-fuzz doc
.PHONY: bench bench-compaction bench-checkpoint bench-budget bench-state bench-import bench-cli

# Loads, reads and checks a few million entries, with their speed. Then a job checkpoints, is killed, and is restored.
demo:
	$(CARGO) run --release --locked -p ebbdb --example demo -- $(ARGS)

test:
	$(CARGO) test --workspace --locked $(ARGS)

# Runs the checkpoint store's tests on SeaweedFS, which micromamba installs under target/ if `weed` is not on the PATH.
test-s3:
	CARGO=$(CARGO) scripts/test-s3 $(ARGS)

# Packages the last commit, and runs the README's example and `ebb` outside the checkout, from the packages and from git.
.PHONY: test-packages
test-packages:
	CARGO=$(CARGO) scripts/test-packages

# Runs the tests of the rocksdb crate, in both thread modes, and of two crates that use it, on the drop-in. They are
# fetched from the registry. ARGS chooses among single, multi, kvdb and openraft.
.PHONY: conformance differential
conformance:
	CARGO=$(CARGO) scripts/conformance $(ARGS)

# Gives SEEDS seeded workloads to RocksDB and to the drop-in, and compares every answer. It builds as `bench` does.
SEEDS ?= 60
differential:
	SEED=$(SEED) SEEDS=$(SEEDS) $(CARGO) test --locked --manifest-path benches/Cargo.toml --features peers \
	  --test differential $(ARGS)

# Has RocksDB write SEEDS directories, checks that they import to what it reads, and gives it their exports. It builds as
# `bench` does, and needs db_bench and ldb too, which Debian has in rocksdb-tools.
.PHONY: test-import test-listed
test-import:
	$(CARGO) run --release --locked --manifest-path benches/Cargo.toml --features $(if $(ROCKSDB_LIB_DIR),peers,codecs) \
	  --bin test-import -- --first-seed $(SEED) --seeds $(SEEDS) $(ARGS)

# Imports RocksDB's directory LISTED/db, and compares it with LISTED/expected.tsv: family, key and value, in hex.
test-listed:
	LISTED=$(abspath $(LISTED)) $(CARGO) test --workspace --locked --test files -- --ignored

# Crashes and fails seeded workloads on a simulated machine, from the seed SEED on, until POINTS points have passed.
# Then it does the same to jobs that checkpoint, fail over and are rescaled, for CHECKPOINT_POINTS.
POINTS ?= 1000000
CHECKPOINT_POINTS ?= 400000
SEED ?= 0
simulate:
	$(CARGO) run --release --locked -p ebbdb-testkit --bin simulate -- $(POINTS) $(CHECKPOINT_POINTS) $(SEED)

# Runs real threads against a model for STRESS_SECONDS, in a temporary directory. `test` runs three seconds of it.
STRESS_SECONDS ?= 300
stress:
	STRESS_SECONDS=$(STRESS_SECONDS) STRESS_SEED=$(SEED) $(CARGO) test --locked -p ebbdb-testkit --test stress -- --nocapture

# Kills a real writer at random moments, and checks that nothing it acknowledged is lost.
KILLS ?= 1000
kills:
	KILLS=$(KILLS) $(CARGO) test --locked -p ebbdb --test engine kills:: -- --nocapture

# Kills the `dedupe` example as it reads the file INPUT, and compares what it writes with what awk does.
.PHONY: dedupe-kills
dedupe-kills: KILLS = 50
dedupe-kills:
	INPUT="$$(realpath -- "$$INPUT")" KILLS=$(KILLS) $(CARGO) test --locked -p ebbdb-state matches_awk -- --ignored --nocapture

# Fuzzing needs cargo-fuzz and a C++ compiler. AddressSanitizer, through which libFuzzer sees allocations, is an unstable
# option of rustc, and RUSTC_BOOTSTRAP allows it on a stable one. SANITIZER=none is faster, and limits only the memory
# that is touched. A failing input is left in fuzz/artifacts.
.PHONY: fuzz fuzz-seeds fuzz-coverage
FUZZ_SECONDS ?= 600
SANITIZER ?= address
TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*.rs)))
fuzz_limits = -max_len=8192 -timeout=10 -malloc_limit_mb=32 -rss_limit_mb=1500

fuzz: fuzz-seeds
	set -e; for target in $(TARGETS); do \
	  RUSTC_BOOTSTRAP=1 $(CARGO) fuzz run --sanitizer $(SANITIZER) --target-dir fuzz/target/$(SANITIZER) \
	    --debug-assertions --codegen-units 16 $$target -- \
	    -max_total_time=$(FUZZ_SECONDS) -print_final_stats=1 $(fuzz_limits) $(ARGS); \
	done

fuzz-seeds:
	$(CARGO) run --locked --manifest-path fuzz/Cargo.toml --example seeds -- fuzz/corpus

# Shows how much of the decoders each corpus reaches. LLVM_BIN names the directory of an llvm-cov as new as rustc's LLVM.
fuzz-coverage: fuzz-seeds
	fuzz/coverage.sh $(TARGETS)

# benches/ and fuzz/ are workspaces of their own, which keeps C++ out of the main one.
lint: lint-benches $(if $(wildcard fuzz/Cargo.toml),lint-fuzz)
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings

lint-s3:
	$(CARGO) clippy -p ebbdb-checkpoint -p ebbdb-cli --features s3 --all-targets --locked --profile unoptimised -- -D warnings

# Lints the libraries as they compile for Windows. If rustc lacks that target, micromamba installs it under target/.
.PHONY: lint-windows
lint-windows:
	CARGO=$(CARGO) scripts/lint-windows $(ARGS)

# A lint links nothing, so any ROCKSDB_LIB_DIR spares it the compiling of RocksDB. PEERS=1 still needs libclang.
lint-benches: export ROCKSDB_LIB_DIR ?= $(abspath benches/target/no-rocksdb)
lint-benches: features = $(peers)
lint-benches lint-fuzz: lint-%:
	$(CARGO) fmt --manifest-path $*/Cargo.toml --check
	$(CARGO) clippy --manifest-path $*/Cargo.toml --all-targets --locked $(features) -- -D warnings

doc:
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --workspace --no-deps --locked $(ARGS)

# `bench` prints ebbdb's speed as a ratio to its peers'. `bench-compaction` compares the compaction styles.
# `bench-checkpoint` measures the pause, the uploads and the restore, and `bench-budget` the memory and I/O limits.
# `bench-state` runs stream jobs on the state backend, and `bench-import` imports 2 GB of RocksDB's.
bench bench-compaction bench-checkpoint bench-budget bench-state bench-import:
	$(CARGO) run --release --locked --manifest-path benches/Cargo.toml --bin $@ $(peers) -- $(ARGS)

# Times `ebb` beside RocksDB's ldb and sst_dump, which Debian has in rocksdb-tools.
bench-cli:
	$(CARGO) install --locked --path crates/cli --root target/bench-cli --quiet --force
	$(CARGO) run --release --locked --manifest-path benches/Cargo.toml --bin $@ $(peers) -- \
	  --ebb $(abspath target/bench-cli/bin/ebb) $(ARGS)
