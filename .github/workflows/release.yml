# Builds the program, the C library and the wheel for each platform, and tries each. A tag such as
# v0.1.0 then gets a draft release with them all.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, platform: x86_64-linux }
          - { runner: ubuntu-22.04-arm, platform: aarch64-linux }
          - { runner: macos-15-intel, platform: x86_64-macos }
          - { runner: macos-15, platform: aarch64-macos }
          - { runner: windows-2022, platform: x86_64-windows }
    runs-on: ${{ matrix.runner }}
    env:
      NAME: litesmith-${{ matrix.platform }}
      CARGO_PROFILE_RELEASE_STRIP: symbols
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the program and the C library
        run: |
          rustup update --no-self-update stable
          cargo +stable build --locked --release -p litesmith-cli -p litesmith-capi
          target/release/litesmith convert examples/fashion/model -o fashion.tflite
      - name: Pack them
        run: |
          mkdir "$NAME" archives
          cp LICENSE README.md crates/capi/include/litesmith.h "$NAME"
          find target/release -maxdepth 1 -type f \( -name litesmith -o -name litesmith.exe \
            -o -name 'liblitesmith_c.so' -o -name 'liblitesmith_c.dylib' \
            -o -name 'litesmith_c.dll' -o -name 'litesmith_c.dll.lib' \) -exec cp {} "$NAME" \;
          tar -czf "archives/$NAME.tar.gz" "$NAME"
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          args: --release --out wheels --target-dir target/wheel
          manylinux: auto
      - name: Try the wheel
        run: |
          python -m pip install wheels/*.whl
          litesmith convert examples/fashion/model -o int8.tflite \
            --quantize int8 --calibration examples/fashion/samples.npz
          python -c "import litesmith; print(litesmith.verify('fashion.tflite', against='examples/fashion/model'))"
          test -z "$(find wheels -name '*.whl' -size +14M)"
          cp wheels/*.whl archives
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: archives/*
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          # The tag must be the version that was built.
          ls litesmith-"${GITHUB_REF_NAME#v}"-*.whl
          sha256sum -- litesmith-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
