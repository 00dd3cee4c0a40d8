ONNXC = onnxc
MODEL = ../../digits/digits.onnx
BUILD = build
# With zig: make WASM_CC="python -m ziglang cc -target wasm32-wasi" WASM_AR="python -m ziglang ar"
WASM_CC = clang --target=wasm32-wasi
WASM_AR = $(shell clang -print-prog-name=llvm-ar)

run:
	$(ONNXC) compile $(MODEL) --emit c -o $(BUILD)/digits --target wasm32 --dim batch=1
	$(MAKE) -C $(BUILD)/digits libdigits.a CC="$(WASM_CC)" AR="$(WASM_AR)"
	$(WASM_CC) -O2 -mexec-model=reactor -I$(BUILD)/digits exports.c $(BUILD)/digits/libdigits.a \
	    -o $(BUILD)/digits.wasm
	node run.mjs $(BUILD)/digits.wasm
