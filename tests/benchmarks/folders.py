"""The options that name the data's folders."""

import argparse


def parser_for(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--mnist", help="MNIST's folder; without it, it is downloaded")
    parser.add_argument("--fashion", help="Fashion-MNIST's folder")
    parser.add_argument("--tables", help="a folder of the tables' .npz files")
    return parser
