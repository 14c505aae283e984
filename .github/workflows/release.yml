name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - name: Build, and check the reference server with the result
        run: cargo run --release --locked -- check --demo
      - name: Pack
        run: |
          binary=mcp-assay
          if [[ $RUNNER_OS == Windows ]]; then binary=mcp-assay.exe; fi
          tar czf "mcp-assay-$RUNNER_OS-$RUNNER_ARCH.tar.gz" LICENSE-APACHE LICENSE-MIT -C target/release "$binary"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: mcp-assay-*.tar.gz

  package:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: .ci/package

  publish:
    needs: [build, package]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum mcp-assay-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md." mcp-assay-*.tar.gz SHA256SUMS
